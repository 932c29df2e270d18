"""Asking a worker for its models. This starts a process and a conversation, but no turn."""

import secrets

import trio

from ding.family import Family
from petbridge.connectors.workers.driver import Listener
from petbridge.connectors.workers.types import Failed, ModelChoice
from petbridge.settings.workers import Worker
from petbridge.tasks.errors import Refused
from petbridge.tasks.process import MARK_VARIABLE, WorkerProcess
from petbridge.tasks.views import Catalogue
from petbridge.tasks.workers import kind_of

ANSWER_SECONDS = 20


async def ask_for_models(worker: Worker, workspace: str, default: ModelChoice) -> Catalogue:
    driver = kind_of(worker).driver(worker, Listener())
    process = WorkerProcess(driver)
    catalogue = Catalogue(worker.name, workspace, ModelChoice(), default, [])

    async def talk(family: Family) -> None:
        with trio.move_on_after(ANSWER_SECONDS):
            await driver.open(workspace)
            catalogue.models, catalogue.current = await driver.models(), driver.current
            return
        process.stop(Failed("timeout", f"The worker named no models within {ANSWER_SECONDS} s."))

    # PETBRIDGE_TASK keeps the worker's hooks from listing it as an agent.
    await process.run(workspace, {"PETBRIDGE_TASK": "-", MARK_VARIABLE: secrets.token_hex(8)}, talk)
    if process.failure:
        raise Refused(process.failure.code, process.failure.message)
    return catalogue
