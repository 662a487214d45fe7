"""moto's AWS on loopback, behind a front that counts requests and injects failures."""

import contextlib
import io
import logging
import os
import threading
import uuid
from pathlib import Path
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    query: str
    range: str
    size: int  # of its body


def refusal(status, code):
    """What `Aws.fault` may give in place of moto's answer. It may also give CUT, or None for no fault."""
    return status, f"<Error><Code>{code}</Code><Message>injected</Message></Error>".encode()


CUT = "the body breaks off half way"


class Aws:
    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app

        self.moto = DomainDispatcherApplication(create_backend_app)
        self.requests, self.fault, self.environment = [], None, {}
        self.turn = threading.Lock()  # moto miscalculates an ETag that two requests ask for at once

    def __call__(self, environ, respond):
        body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        environ["wsgi.input"] = io.BytesIO(body)
        fields = ("REQUEST_METHOD", "PATH_INFO", "QUERY_STRING", "HTTP_RANGE")
        request = Request(*(environ.get(field, "") for field in fields), len(body))
        self.requests.append(request)
        fault = self.fault(request) if self.fault else None
        if fault not in (None, CUT):
            respond(f"{fault[0]} Injected", [("Content-Length", str(len(fault[1])))])
            return [fault[1]]
        with self.turn:
            answer = b"".join(self.moto(environ, respond))
        return [answer[: len(answer) // 2] if fault else answer]

    def client(self, service):
        import boto3

        return boto3.Session("test", "test", region_name="us-east-1").client(
            service, endpoint_url=self.environment["AWS_ENDPOINT_URL"]
        )

    @staticmethod
    def _s3():
        from moto.s3.models import s3_backends

        return s3_backends["123456789012"]["aws"]

    def new_bucket(self):
        """Its URI."""
        name = f"bucket-{uuid.uuid4().hex[:8]}"
        self._s3().create_bucket(name, "us-east-1")
        return f"s3://{name}"

    def put(self, uri, content):
        self._s3().put_object(*uri[5:].split("/", 1), content if isinstance(content, bytes) else content.encode())

    def delete(self, uri):
        self._s3().delete_object(*uri[5:].split("/", 1))

    def put_folder(self, folder, uri):
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.put(f"{uri}/{path.relative_to(folder)}", path.read_bytes())

    def objects(self, uri):
        """moto's own, by their keys under the prefix."""
        bucket, _, prefix = f"{uri}/"[5:].partition("/")
        with self.turn:
            keys = self._s3().get_bucket(bucket).keys
            return {
                key[len(prefix) :]: found for key in list(keys) if key.startswith(prefix) and (found := keys.get(key))
            }

    def downloads(self):
        """The paths of the objects fetched since the last call."""
        requests, self.requests = self.requests, []
        return [request.path for request in requests if request.method == "GET" and not request.query]


@contextlib.contextmanager
def moto_server():
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    aws = Aws()
    server = make_server("127.0.0.1", 0, aws, threaded=True)
    aws.environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield aws
    finally:
        server.shutdown()
