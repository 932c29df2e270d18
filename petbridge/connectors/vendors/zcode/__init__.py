"""Z.ai's ZCode. It has no hooks to install, and is known only as a worker."""

from typing import TYPE_CHECKING

from petbridge.connectors.connector import Connector

if TYPE_CHECKING:
    from petbridge.connectors.workers.driver import WorkerKind


class ZCode(Connector):
    name = "zcode"
    title = "ZCode"

    def worker(self) -> "WorkerKind":
        from petbridge.connectors.vendors.zcode.runtime import launch_zcode
        from petbridge.connectors.vendors.zcode.worker import ZCodeDriver
        from petbridge.connectors.workers.driver import WorkerKind

        return WorkerKind(ZCodeDriver, launch_zcode)


CONNECTOR = ZCode()
