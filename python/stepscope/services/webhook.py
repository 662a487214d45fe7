"""Posts JSON to a URL. Any part of the URL but its host may be a secret, so no message holds more."""

from __future__ import annotations

import base64
import http.client
import json
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

from .failure import ServiceError, describe

PATIENCE_S = 10


class NoRedirect(urllib.request.HTTPRedirectHandler):
    """Following one would turn the POST into a GET, and report success for a message that was dropped."""

    def redirect_request(self, *arguments: Any, **keywords: Any) -> None:
        return None


def post(url: str, body: Any) -> None:
    parts = urllib.parse.urlsplit(url)
    credentials, _, location = parts.netloc.rpartition("@")
    headers = {"Content-Type": "application/json", "User-Agent": "stepscope"}
    if credentials:
        headers["Authorization"] = "Basic " + base64.b64encode(urllib.parse.unquote_to_bytes(credentials)).decode()
    request = urllib.request.Request(parts._replace(netloc=location).geturl(), json.dumps(body).encode(), headers)
    try:
        urllib.request.build_opener(NoRedirect).open(request, timeout=PATIENCE_S).close()
    except urllib.error.HTTPError as error:
        transient = error.code in (408, 429) or error.code >= 500
        raise ServiceError(f"the server answered with status {error.code}", transient=transient) from None
    except http.client.InvalidURL:
        raise ServiceError("the URL is not valid") from None
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", None)
        raise ServiceError(describe(cause if isinstance(cause, OSError) else error), transient=True) from None
