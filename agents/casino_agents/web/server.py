"""Serving the play page, on loopback only."""

import os
import secrets
import socket

from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from casino_agents.web.app import make_app
from casino_agents.web.series import Series
from casino_env import CasinoError
from casino_env.lowlevel import require_integer

_LOOPBACK = "127.0.0.1"


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


def open_server(series: Series, port: int) -> tuple[BaseWSGIServer, str]:
    """A server that listens already, and its page's address. Port 0 is any that is free."""
    port, token = require_integer("port", port, 0, 65535), secrets.token_urlsafe(16)
    try:
        # Werkzeug would end the process if it found the port taken.
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise CasinoError(f"can't use port {port}: {cause}; leave out --port for any") from None
    with listener:
        port, app = listener.getsockname()[1], make_app(series, token)
        server = make_server(
            _LOOPBACK, port, app, threaded=True, request_handler=_QuietHandler, fd=listener.fileno()
        )
    return server, f"http://{_LOOPBACK}:{port}/{token}/"
