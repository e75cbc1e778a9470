"""A ranking service that learns from clicks. Needs `pip install fastapi uvicorn`.

    python examples/service.py
    curl 127.0.0.1:8000/rank --json '{"event_id": "e1", "context": {"user": "ann"}, "k": 3}'
    curl 127.0.0.1:8000/feedback --json '{"event_id": "e1", "item": 0}'
    curl 127.0.0.1:8000/metrics

It listens on 127.0.0.1 only, and has no authentication.
"""

import argparse
import asyncio
import contextlib
import logging
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

import onepass as op

TOPICS = ["sport", "music", "food", "travel"]
ITEMS = [{"item": f"i{n}", "topic": TOPICS[n % 4], "price": 1.5 + n % 7} for n in range(200)]


class Ranking(BaseModel):
    event_id: str
    context: dict[str, str | float | None] = Field(max_length=100)
    k: int = Field(5, ge=1, le=50)


class Click(BaseModel):
    event_id: str
    item: int


def make_app(live: op.Live, state: Path, save_every: float) -> FastAPI:
    catalogue = live.prepare(ITEMS)

    async def keep_saving(stop: asyncio.Event) -> None:
        """Saves now and then, and once more when the service stops."""
        is_last = False
        while not is_last:
            with contextlib.suppress(TimeoutError):
                is_last = await asyncio.wait_for(stop.wait(), save_every)
            try:
                await asyncio.to_thread(live.save, state)
            except OSError as error:
                logging.error("not saved: %s", error)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI):
        stop = asyncio.Event()
        saving = asyncio.create_task(keep_saving(stop))
        yield
        stop.set()
        await saving

    app = FastAPI(lifespan=lifespan)

    @app.exception_handler(ValueError)
    async def refuse(_, error: ValueError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    # Ranking never waits, so it runs in the event loop. The other routes may wait for learning or
    # for a save, so they are plain functions, which FastAPI runs in threads.
    @app.post("/rank")
    async def rank(request: Ranking) -> dict:
        best, scores = live.rank(request.event_id, request.context, catalogue, request.k)
        return {"items": best.tolist(), "scores": scores.tolist()}

    @app.post("/feedback")
    def feedback(click: Click) -> dict:
        return {"joined": live.feedback(click.event_id, 1, item=click.item)}

    @app.get("/metrics")
    def metrics() -> dict:
        return {"counts": live.counts, "metrics": live.metrics, "recent": live.recent}

    return app


def main() -> None:
    parser = argparse.ArgumentParser(description="A ranking service that learns from clicks.")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--state", type=Path, default="service.onepass", help="to save and resume")
    parser.add_argument("--save-every", type=float, default=30, help="seconds")
    parser.add_argument("--window", default="1m", help="how long a new model waits for a click")
    options = parser.parse_args()
    if options.state.exists():
        live = op.Live.load(options.state)
    else:
        live = op.Live(op.AutoClassifier(), options.window, default_label=0)
    app = make_app(live, options.state, options.save_every)
    uvicorn.run(app, host="127.0.0.1", port=options.port, access_log=False)


if __name__ == "__main__":
    main()
