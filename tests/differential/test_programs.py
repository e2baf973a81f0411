from hypothesis import HealthCheck, Phase, given, note, settings

from tests.differential.programs import recipes, write_program
from tests.differential.worker import Worker


def test_random_programs_agree_with_numpy():
    outcomes = []

    @settings(
        max_examples=25,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(recipes)
    def check(recipe):
        note(source := write_program(recipe))
        verdict = worker.judge(source)
        assert verdict.outcome != "fault", f"{verdict.cause}\n{verdict.details}"
        outcomes.append(verdict.outcome)

    with Worker() as worker:
        check()
    assert outcomes.count("agreed") >= 0.75 * len(outcomes)
