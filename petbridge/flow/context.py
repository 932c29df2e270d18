"""What every service and route is handed."""

from dataclasses import dataclass
from pathlib import Path

from ding.paths import private_folder
from petbridge.flow.board import Board
from petbridge.flow.health import Health
from petbridge.flow.intake import Intake
from petbridge.flow.requests import Requests
from petbridge.settings.config import Settings
from petbridge.store.connection import Database
from petbridge.store.database import DATABASE_NAME, open_database
from petbridge.store.history import History
from petbridge.store.tokens import Tokens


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


def open_context(settings: Settings, home: Path) -> Context:
    db = open_database(private_folder(home) / DATABASE_NAME)
    board = Board(History(db), settings.approvals.agents)
    intake = Intake(db, board, settings)
    requests = Requests(db, board, intake)
    intake.after_commit.append(requests.follow)
    health = Health()
    health.reporters += [db.report, intake.report]
    return Context(settings, home, db, board, intake, requests, Tokens(db), health)
