"""Who may talk to the server: this machine's user, through the page that it served."""

import secrets

from starlette.requests import Request

LOOPBACK_NAMES = "127.0.0.1", "localhost"  # On any port, so that an SSH tunnel works.


def _is_same(offered: str | None, secret: str | None) -> bool:
    return bool(offered and secret and secrets.compare_digest(offered.encode(), secret.encode()))


class Access:
    def __init__(self) -> None:
        self.token = secrets.token_urlsafe()
        # Other users can read the command line that starts the browser, so its token works once.
        self.launch_token: str | None = secrets.token_urlsafe()

    def refusal(self, request: Request) -> str | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        name, has_port, port = host.partition(":")
        if name not in LOOPBACK_NAMES or (has_port and not port.isdecimal()):
            return "This server answers only as 127.0.0.1 or localhost."
        if origin not in (None, f"http://{host}"):
            return "This server answers only its own page."
        if not _is_same(request.query_params.get("token"), self.token):
            return "This link has no valid token. Open the one that annreg printed."
        return None

    def admit_launch(self, request: Request) -> bool:
        if is_valid := _is_same(request.query_params.get("launch"), self.launch_token):
            self.launch_token = None
        return is_valid
