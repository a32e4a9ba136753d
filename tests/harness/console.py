"""Signing in to the web console as its page does, without a browser."""

from typing import Any

from .client import Client, Json, Response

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


def is_inert(reply: Response) -> bool:
    """Whether a browser would neither run it at our origin nor keep it."""
    policies = reply.headers.get_all("Content-Security-Policy", [])
    return (any(policy.startswith("sandbox;") for policy in policies)
            and reply.headers.get_all("X-Content-Type-Options") == ["nosniff"]
            and reply.headers.get_all("Cache-Control") == ["no-store"])
