"""Telling a webhook of a failure."""

from urllib.parse import urlsplit

import requests

from stylecore.console import say

_TIMEOUT_SECONDS = 20


def alert(url: str, experiment: str, error: str) -> None:
    """`text` is the field that Slack and Mattermost show, with the three signs escaped that would make a mention."""
    text = f"stylecore: {experiment} failed. {error}".replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = {"text": text, "experiment": experiment, "error": error}
    try:
        requests.post(url, json=body, timeout=_TIMEOUT_SECONDS, allow_redirects=False).raise_for_status()
    except requests.RequestException as problem:  # The address is a secret, and the error's own text holds it.
        say(f"The webhook at {urlsplit(url).hostname} could not be told ({type(problem).__name__}).")
