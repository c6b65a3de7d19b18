// The back end of the served page. offline.js has the same interface.

const POLL_MS = 1000;
const STOPPED =
  "annreg has stopped, so nothing more can be saved. Your decisions so far are safe. " +
  "Start it again, and use the new link.";

const backend = {
  isLive: true,
  finishCaption: data.writes_data ? "Write corrected data" : "Finish",
  where: `Each one is saved at once, in ${data.decisions_file}. You can stop at any time.`,

  async call(name, request = {}) {
    const options = { method: "POST", body: JSON.stringify(request) };
    const response = await fetch(`api/${name}${location.search}`, options).catch(() => null);
    // A server that was started anew on this port has another token.
    if (response === null || response.status === 403) throw new Error(STOPPED);
    const answer = await response.json().catch(() => ({ error: "annreg failed. See its terminal." }));
    if (answer.error) throw Object.assign(new Error(answer.error), { isStale: response.status === 410 });
    return answer;
  },

  imageOf: (row, isLarge) => `image/${row}${location.search}${isLarge ? "&large" : ""}`,

  watch(onChange) {
    setInterval(() => document.hidden || onChange(), POLL_MS);
    document.addEventListener("visibilitychange", onChange);
  },

  async finish() {
    const { written } = await this.call("finish");
    return written ? { message: `Wrote ${written}` } : { isClosed: true };
  },
};
