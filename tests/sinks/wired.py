from petbridge.sinks.service import Sinks


def wired_sinks(context):
    """The sinks alone, fed by each commit as they are in the hub."""
    sinks = Sinks(context)
    context.intake.before_commit.append(sinks.enqueue)
    return sinks
