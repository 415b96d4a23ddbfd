"""Serves a desk to this computer's browser, and to no page but its own.

Every address begins with a secret that is new at each start. A request names a row of the table,
and never a file.
"""

import secrets
from typing import Any, NamedTuple

import flask
import waitress.server
from werkzeug.exceptions import BadRequest

from jaxaudio.errors import UserError
from jaxaudio.review.desk import Conflict, Desk
from jaxaudio.review.judgements import Judgement

_HOST = "127.0.0.1"
_MOST_ITEMS = 100
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; media-src data:; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Running(NamedTuple):
    """A server that is bound to its port. It answers once its `run` is called."""

    server: Any
    url: str


def start(desk: Desk, port: int = 0) -> Running:
    if port not in range(2**16):
        raise UserError(f"--port is {port}. Give one up to 65535, or leave it out.")
    secret = secrets.token_urlsafe(18)
    try:
        server: Any = waitress.server.create_server(
            app(desk, secret), host=_HOST, port=port, threads=8
        )
    except OSError as error:
        raise UserError(f"Port {port} is not free ({error.strerror}). Leave --port out.") from error
    return Running(server, f"http://{_HOST}:{server.effective_port}/{secret}/")


def app(desk: Desk, secret: str) -> flask.Flask:
    site = flask.Flask(__name__, static_url_path=f"/{secret}")
    # Or another site could give its own name this address, and so pass for the page.
    site.config |= {"TRUSTED_HOSTS": [_HOST, "localhost"], "MAX_CONTENT_LENGTH": 2**20}
    request = flask.request
    actions = {
        "about": lambda _: desk.about(),
        "upcoming": lambda asked: desk.upcoming(
            str(asked["label"]),
            str(asked["queue"]),
            min(abs(int(asked["count"])), _MOST_ITEMS),
            float(asked["least"]),
        ),
        "items": lambda asked: desk.items([*map(int, asked["rows"])]),
        "clip": lambda asked: desk.clip(int(asked["row"])),
        "example": lambda asked: desk.example(str(asked["label"])),
        "measured": lambda asked: desk.measured(str(asked["label"]), float(asked["precision"])),
        "judge": lambda asked: desk.judge(
            [*map(_judgement, asked["items"])], str(asked["queue"]), float(asked["least"])
        ),
        "undo": lambda asked: desk.undo(int(asked["step"])),
        "refit": lambda asked: desk.refit(str(asked["label"])),
    }

    @site.get(f"/{secret}/")
    def page() -> flask.Response:
        return site.send_static_file("index.html")

    @site.post(f"/{secret}/api/<name>")
    def act(name: str) -> flask.Response:
        if request.origin not in (None, request.host_url.rstrip("/")):
            flask.abort(403)
        if name not in actions:
            flask.abort(404)
        asked = request.get_json()  # It takes only JSON, which no other site's form can send.
        try:
            return flask.jsonify(actions[name](asked))
        except UserError as error:
            return _error(str(error), 409 if isinstance(error, Conflict) else 400)
        except OSError as error:
            return _error(f"{error}. If a spreadsheet has that file open, close it.", 500)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            site.logger.exception("A request failed.")
            raise BadRequest from error

    @site.after_request
    def with_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    return site


def _judgement(item: dict[str, Any]) -> Judgement:
    return Judgement(int(item["row"]), str(item["truth"]), item.get("was"), item.get("bounds"))


def _error(message: str, status: int) -> flask.Response:
    return flask.make_response({"error": message}, status)
