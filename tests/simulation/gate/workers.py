"""The workers of the tools service: they validate, authorize and execute, and tell the oracle what really ran."""

from itertools import count

from roundel_contracts.base import Failure
from roundel_contracts.policies import Policy
from roundel_contracts.tool_calls import Allowed, Errored, NeedsApproval, OutcomeUnknown, Returned
from tests.simulation.gate import shop
from tests.simulation.gate.core import SPECS, call_digest, call_identity


def _failed(stage, code, message="It failed.", *, retryable=False):
    stages = ({"stage": stage, "status": "failed", "duration_ms": 0},)
    return Errored(error=Failure(code=code, message=message, retryable=retryable), stages=stages)


class Workers:
    def __init__(self, project, chance, oracle, new_token):
        self.chance, self.oracle, self.new_token = chance, oracle, new_token
        self.policies = {tool: Policy(**policy) for tool, policy in project.asks.items()}
        self.grants, self.receipts = [], count(1)
        self.trouble = 0.6 if project.habit == "doubts" else chance.choice([0, 0.15, 0.15, 0.4])

    def answer(self, call, *, revoked):
        if call.tool not in SPECS:  # The run itself carries it out.
            return Allowed()
        if (arguments := shop.validated(call.arguments)) is None:
            return _failed("validate", "invalid_arguments")
        if call.pinned_effect == "read":
            return self._read(call, arguments)
        identity, policy = call_identity(SPECS[call.tool], arguments), self.policies.get(call.tool)
        if call.rejected:
            valid = {key: shop.validated(each) for key, each in call.rejected.items()}
            spellings = {key: call_identity(SPECS[call.tool], each) if each else key for key, each in valid.items()}
            return Allowed(identity=identity, spellings=spellings)
        approved = call.approval and call.approval.digest == call_digest(call.tool, call.arguments)
        asks = policy is not None and not (approved and call.approval.policy.covers(policy))
        grant = self._grant(call, policy) if asks else None
        if asks and not grant:
            self.oracle.needed_approval(call.run, call.request_seq)
        if call.must_ask or (asks and not grant):
            given = {key: value for key, value in arguments.items() if key in call.arguments}
            defaults = {key: value for key, value in arguments.items() if key not in given}
            return NeedsApproval(arguments=given, defaults=defaults, policy=policy or Policy(), identity=identity)
        if call.check_only or call.identity not in (None, identity):
            return Allowed(identity=identity)
        if revoked:
            return _failed("check_cancel", "cancelled")
        if self.chance.random() < self.trouble / 5:
            return _failed("execute", self.chance.choice(["worker_busy", "resource_busy"]), retryable=True)
        return self._execute(call, arguments, grant)

    def _grant(self, call, policy):
        barred = {call.started_by, *call.barred} if policy.exclude_requester else set()
        usable = (each for each in self.grants if each.tool == call.tool and each.granted_by not in barred)
        return next((each for each in usable if each.scope == "workspace" or each.run == call.run), None)

    def _read(self, call, arguments):
        if call.check_only:
            return Allowed()
        if arguments["who"] == "bad" or self.chance.random() < self.trouble / 2:
            return _failed("execute", "tool_error", retryable=True)
        return Returned(result=self.new_token())

    def _execute(self, call, arguments, grant):
        """Each execution has a receipt of its own, which its result or its error holds."""
        receipt, ending = f"receipt-{next(self.receipts)}", "returned"
        if self.chance.random() < self.trouble:
            ending = self.chance.choice(["raised", "unknown"]) if call.pinned_effect == "write" else "raised"
        self.oracle.executed(call.run, call.request_seq, arguments, call.key, receipt, grant and grant.granted_by)
        if ending == "unknown":
            return OutcomeUnknown(reason="Its worker died.", policy=self.policies.get(call.tool))
        if ending == "raised":
            return _failed("execute", "tool_error", receipt, retryable=True)
        return Returned(result=receipt, stages=({"stage": "execute", "status": "ok", "duration_ms": 0},))
