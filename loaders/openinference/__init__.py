"""OpenInference spans."""

from steplens.model import Json, Run


def claims(value: Json) -> bool:
    return False


def read(value: Json, wrapper: dict[str, Json]) -> list[Run]:
    return []
