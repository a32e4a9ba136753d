"""Signing in to the web console as its page does, without a browser."""

from typing import Any

from .client import Client, Json

SESSION = "/console/session"


def secret_of(link: Json) -> str:
    secret: str = link["url"].partition("/console/#sign-in=")[2]
    return secret


def new_secret(maker: Client, path: str = "/v1/console/links", **fields: Any) -> str:
    return secret_of(maker.post(path, fields))


def redeem(listener: Client, secret: str) -> Client:
    """A client with the console's token, on the same listener."""
    return listener.with_token(listener.with_token(secret).post(SESSION)["token"])


def sign_in(maker: Client, path: str = "/v1/console/links", **fields: Any) -> Client:
    return redeem(maker, new_secret(maker, path, **fields))
