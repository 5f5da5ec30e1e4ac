"""Gives a request's numbers their digits back. FastAPI reads a body with `json.loads`, which makes floats of them."""

from starlette.requests import Request

from roundel_values.digits import TAB, decode


async def keep_digits(request: Request) -> None:
    """For a dependency, which runs after FastAPI has read the body and before it validates it."""
    if request.scope["route"].body_field and request.headers.get("content-type") == "application/json":
        body = await request.body()
        if TAB in body and isinstance(read := await request.json(), dict):
            read.update(decode(body))
