"""The shared objects that every service and route receives."""

from dataclasses import dataclass
from pathlib import Path

from ding.paths import private_folder
from petbridge.flow.board import Board
from petbridge.flow.health import Health
from petbridge.flow.intake import Intake
from petbridge.flow.requests import Requests
from petbridge.flow.turns import TurnTable
from petbridge.settings.config import Settings
from petbridge.settings.phone import Phone
from petbridge.store.connection import Database
from petbridge.store.database import DATABASE_NAME, open_database
from petbridge.store.history import History
from petbridge.store.tokens import Tokens
from petbridge.store.worktrees import WorktreeTable


@dataclass
class CurrentPhone:
    """Holds the phone's settings, the only settings table that changes while the hub runs."""

    settings: Phone


@dataclass(frozen=True)
class Context:
    settings: Settings
    home: Path
    db: Database
    board: Board
    intake: Intake
    requests: Requests
    tokens: Tokens
    health: Health
    worktrees: WorktreeTable
    turns: TurnTable
    phone: CurrentPhone


def open_context(settings: Settings, home: Path) -> Context:
    db = open_database(private_folder(home) / DATABASE_NAME)
    board = Board(History(db), settings.approvals.agents)
    intake = Intake(db, board, settings)
    requests = Requests(db, board, intake)
    intake.after_commit.append(requests.follow)
    health = Health()
    health.reporters += [db.report, intake.report]
    tables = WorktreeTable(db), TurnTable(db), CurrentPhone(settings.phone)
    return Context(settings, home, db, board, intake, requests, Tokens(db), health, *tables)
