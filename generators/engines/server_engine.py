"""Any OpenAI-compatible server, many requests at a time, on an event loop in a thread of its own."""

import asyncio
import contextlib
import logging
import queue
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import partial
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from mad_store.generators.engines import discovery
from mad_store.generators.engines.base import Failure, ModelInfo, ModelSpec, Reply, Request
from mad_store.generators.engines.endpoint import Endpoint
from mad_store.generators.engines.options import OWN_FIELDS, applied
from mad_store.generators.engines.throttle import Throttle
from mad_store.schemas.errors import MadError

log = logging.getLogger(__name__)

T = TypeVar("T")


class _Options(Struct, forbid_unknown_fields=True):
    concurrency: Annotated[int, Meta(ge=1)] = 128
    patience: Annotated[float, Meta(ge=0)] = 60
    timeout: Annotated[float, Meta(gt=0)] = 1800
    extra_body: dict[str, Any] = {}


def describe(spec: ModelSpec) -> ModelInfo:
    with contextlib.closing(ServerEngine(spec)) as engine:
        return engine.info


def load(spec: ModelSpec) -> "ServerEngine":
    engine = ServerEngine(spec)
    for name in spec.engine_options.get("extra_body", {}).keys() & OWN_FIELDS:
        log.warning('"%s" in extra_body is neither sent nor recorded, since each seat sets its own.', name)
    return engine


class ServerEngine:
    def __init__(self, spec: ModelSpec) -> None:
        try:
            options = msgspec.convert(spec.engine_options, _Options, strict=False)
        except msgspec.ValidationError as error:
            known = ", ".join(_Options.__struct_fields__)
            raise MadError(f"The server engine's options: {error}. It takes {known}.") from None
        self.capacity = options.concurrency
        self._throttle = Throttle(options.concurrency, options.timeout)
        self._endpoint = Endpoint(spec, self._throttle)
        extra = applied(options.extra_body)
        if not isinstance(extra.get("chat_template_kwargs", {}), dict):
            raise MadError("In extra_body, chat_template_kwargs must be an object. Or use --template-option.")
        self._connect = partial(discovery.connect, spec, self._endpoint, options.patience, extra)
        self._checking = asyncio.Lock()
        self._slots = asyncio.Semaphore(self.capacity)
        self._done: queue.SimpleQueue[Future[Reply | Failure]] = queue.SimpleQueue()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self._chat = self._start(self._connect()).result()
            self.info = self._chat.info()
        except BaseException:
            self.close()
            raise

    def _start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def submit(self, request: Request) -> None:
        self._start(self._answer(request)).add_done_callback(self._done.put)

    async def _answer(self, request: Request) -> Reply | Failure:
        async with self._slots:
            try:
                reply = await self._chat.reply(request)
                await self._require_same_model()
                return reply
            except MadError as error:
                return Failure(id=request.id, reason=str(error))

    async def _require_same_model(self) -> None:
        """A server that was away may be back with another checkpoint. Then every later turn fails."""
        async with self._checking:
            if not (self._endpoint.was_lost and self.info.served):
                return
            if (served := (await self._connect()).info().served) not in (None, self.info.served):
                raise MadError(
                    f'The server at {self._endpoint.shown} served "{self.info.served}", and now serves '
                    f'"{served}". Serve the first again.'
                )
            self._endpoint.was_lost = False

    def poll(self) -> list[Reply | Failure]:
        done = []
        with contextlib.suppress(queue.Empty):
            done.append(self._done.get(timeout=0.02).result())
            while True:
                done.append(self._done.get_nowait().result())
        self.capacity = min(self._throttle.limit, self._throttle.most)
        return done

    def close(self) -> None:
        if not self._loop.is_closed():
            self._start(self._hang_up()).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _hang_up(self) -> None:
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.1)
        await self._endpoint.close()
