"""Sends email by SMTP."""

from __future__ import annotations

import email.message
import email.utils
import smtplib
import socket
import ssl
import urllib.parse

from .failure import ServiceError, describe

PATIENCE_S = 10
LOOPBACK = ("localhost", "127.0.0.1", "::1")


def compose(sender: str, to: str, subject: str, text: str) -> email.message.EmailMessage:
    message = email.message.EmailMessage()
    message["From"] = sender
    message["To"] = to
    message["Subject"] = " ".join(subject.split())
    message["Date"] = email.utils.formatdate(localtime=True)
    message["Message-ID"] = email.utils.make_msgid(domain=socket.gethostname())
    message.set_content(text, cte="quoted-printable")
    return message


def connect(url: urllib.parse.SplitResult) -> smtplib.SMTP:
    host, own_name = url.hostname or "", socket.gethostname()
    if url.scheme == "smtps":
        return smtplib.SMTP_SSL(host, url.port or 0, own_name, timeout=PATIENCE_S, context=ssl.create_default_context())
    return smtplib.SMTP(host, url.port or 0, own_name, timeout=PATIENCE_S)


def secure(connection: smtplib.SMTP, url: urllib.parse.SplitResult) -> None:
    connection.ehlo()
    if url.scheme == "smtps":
        return
    if connection.has_extn("starttls"):
        # A relay's certificate is seldom signed. With no password to protect, any encryption is better than none.
        connection.starttls(context=ssl.create_default_context() if url.username else None)
    elif url.username and url.hostname not in LOOPBACK:
        raise ServiceError("the server offers no TLS, so the password was not sent")


def send(server: str, to: str, subject: str, text: str) -> None:
    url = urllib.parse.urlsplit(server)
    sender = urllib.parse.parse_qs(url.query).get("from", [f"stepscope@{socket.gethostname()}"])[0]
    try:
        with connect(url) as connection:
            secure(connection, url)
            if url.username:
                connection.login(urllib.parse.unquote(url.username), urllib.parse.unquote(url.password or ""))
            refused = connection.send_message(compose(sender, to, subject, text))
    except smtplib.SMTPRecipientsRefused as error:
        transient = all(code < 500 for code, _ in error.recipients.values())
        raise ServiceError(f"the server refused {', '.join(error.recipients)}", transient=transient) from None
    except smtplib.SMTPResponseException as error:
        cause = "refused the login" if isinstance(error, smtplib.SMTPAuthenticationError) else "answered"
        raise ServiceError(f"the server {cause} with code {error.smtp_code}", transient=error.smtp_code < 500) from None
    except OSError as error:
        raise ServiceError(describe(error), transient=True) from None
    if refused:
        raise ServiceError(f"the server refused {', '.join(refused)}")
