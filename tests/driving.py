"""Using the review page as a person does: a real command, and a real browser."""

import re
import shutil
import signal
import subprocess
import sys

LINK = re.compile(r"http://127\.0\.0\.1:\d+/\?token=\S+")
HOSTILE = "</script><img src=x onerror='window.ran=1'>{{ 7*7 }}"


def find_chromium():
    return shutil.which("chromium") or shutil.which("google-chrome")


class App:
    """`annreg review` with these arguments, in a process of its own."""

    def __init__(self, *arguments):
        command = [sys.executable, "-m", "annreg", "review", *map(str, arguments), "--no-browser"]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.notes = ""
        for line in self.process.stderr:
            self.notes += line
            if link := LINK.search(line):
                self.url = link[0]
                return
        raise RuntimeError(self.notes)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def interrupt(self):
        """The exit code, and what it printed."""
        self.process.send_signal(signal.SIGINT)
        printed = self.process.communicate()[0]
        return self.process.returncode, printed


class Tab:
    """Each step waits until the page has done what it started."""

    def __init__(self, context, url):
        self.page = context.new_page()
        self.page.goto(url)
        self.wait()

    def wait(self):
        self.page.evaluate("async () => { while (tasks.nWaiting) await tasks.last; }")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait()

    def pick(self, key, text, *more_keys):
        self.press(key)
        self.page.keyboard.insert_text(text)
        self.press(*more_keys, "Enter")

    def click(self, selector):
        self.page.click(selector)
        self.wait()

    def reload(self):
        self.page.reload()
        self.wait()

    def text(self, selector):
        return self.page.inner_text(selector)

    def load(self, path):
        self.page.set_input_files("#file", path)
        self.wait()

    def download(self, path):
        with self.page.expect_download() as pending:
            self.page.click("#finish")
        pending.value.save_as(path)
        return pending.value.suggested_filename

    def answer(self, labels, n_rows):
        """Types the label of each row that comes up. Returns the rows."""
        rows = []
        for _ in range(n_rows):
            self.page.wait_for_selector("#card")
            rows.append(self.row)
            self.pick("c", str(labels[rows[-1]]))
        return rows

    @property
    def row(self):
        return int(re.match(r"Row (\d+)", self.text("#card .caption"))[1])

    @property
    def listed(self):
        return self.page.eval_on_selector_all("#items li", "all => all.map(li => +li.dataset.row)")

    @property
    def choices(self):
        return self.page.locator(".choices bdi").all_inner_texts()

    def count(self, view):
        return int(self.page.text_content(f"#view-{view} .count").replace(",", ""))
