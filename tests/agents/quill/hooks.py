from typing import ClassVar

from korg.agents.hooks import CallOutcome, Hooks, Payload


class QuillHooks(Hooks):
    events: ClassVar = {"tool.before": "call_start", "tool.after": "call_end"}
    shells = ("sh",)

    def parse(self, fields):
        return Payload(
            "sh",
            {"command": fields["line"]},
            event=self.events[fields["on"]],
            hook_event_name=fields["on"],
            cwd=fields["workspace"],
            session_id=fields["chat"],
        )

    def outcome(self, payload):
        return CallOutcome({}, True)

    def answer(self, verdict, reason):
        return f"STOP {reason}"
