"""The learner: sums of how each strategy has done in each context, and recommendations from them."""

from roundel_composer.outcomes import TeamRunOutcome
from roundel_composer.strategy_scores import OutcomeCounts, ranked
from roundel_contracts.recommendations import Domain, Recommendation, Signature
from roundel_contracts.requests.composer import Recommend
from roundel_contracts.views import Page
from roundel_store.database import Connection, Database
from roundel_store.projections import Projection
from roundel_store.statements import statements

SQL = statements(__file__)


class Learner:
    def __init__(self, database: Database, projection: Projection) -> None:
        self._database = database
        self._projection = projection

    async def counts(self, workspace: str, task_type: Domain) -> list[OutcomeCounts]:
        await self._projection.catch_up()
        return [
            OutcomeCounts(
                row["strategy"],
                Signature(**{key: row[key] for key in Signature.model_fields}),
                row["runs"],
                row["successes"],
                row["milliseconds"] / 1e3,
                float(row["micro_usd"]) / 1e6,
            )
            for row in await self._database.rows(SQL["outcomes"], workspace, task_type)
        ]

    async def recommend(self, query: Recommend) -> Page[Recommendation]:
        task_type = query.signature.task_type
        best = ranked(await self.counts(query.workspace, task_type), query.signature)[: query.limit]
        return Page[Recommendation](items=tuple(each.recommendation(task_type) for each in best))


async def learn(connection: Connection, outcome: TeamRunOutcome) -> None:
    figures = (1, round(outcome.seconds * 1e3), round(outcome.cost_usd * 1e6)) if outcome.success else (0, 0, 0)
    context = outcome.signature.model_dump().values()
    await connection.execute(SQL["add_outcome"], outcome.end.workspace, outcome.team.strategy, *context, *figures)
