"""The pacing of /run_code, with a simulated clock and simulated cores."""

import asyncio
import math
from dataclasses import dataclass

import pytest

from entomb.http._pacer import Entrant, Pacer
from entomb.http._runner import TimeLimit
from support import asynchronous

CORES, STEP = 2, 0.05
TIMEOUT, VERL_WAITS = 10, 30


@dataclass(eq=False)
class Program:
    work: float = 0
    sleep: float = 0
    code: int | None = None
    principal: str = ""
    cpu: float = 0
    answered: float | None = None
    timed_out: bool | None = None


async def simulate(programs):
    """All arrive at once, with verl's timeouts. Those that want a core share the cores equally."""
    now, running = 0, []
    pacer = Pacer(CORES, lambda: now, lambda: len(busy()))
    limit = TimeLimit(TIMEOUT, answer_by=VERL_WAITS)

    def busy():
        return [program for program in running if program.cpu < program.work]

    async def run(number, program):
        async with pacer.admit(Entrant(program.principal, program.code or -number, number)):
            started, fair_started = now, pacer.fair_time()
            running.append(program)
            while program.cpu < program.work or now < started + program.sleep:
                if limit.left(started, now, pacer.fair_time() - fair_started, pacer.usual_cpu()) <= 0:
                    program.timed_out = True
                    break
                await asyncio.sleep(0)
            else:
                slowdown = (now - started) / (pacer.fair_time() - fair_started)
                program.timed_out = limit.is_passed_by(now - started, program.cpu, slowdown)
                pacer.note_finished(program.cpu)
            running.remove(program)
            program.answered = now

    everything = asyncio.gather(*(run(number, program) for number, program in enumerate(programs)))
    while not everything.done():
        for _ in range(3):
            await asyncio.sleep(0)
        sharing = busy()
        for program in sharing:
            program.cpu += STEP * min(1, CORES / len(sharing))
        now += STEP
        pacer.tick()
    await everything


@pytest.mark.parametrize("sleepers", [0, 6, 12])
@pytest.mark.parametrize("wrong_first", [True, False])
@asynchronous
async def test_a_tenth_that_sleep_or_loop_cost_nobody_the_answer(sleepers, wrong_first):
    wrong = [Program(sleep=15) for _ in range(sleepers)] + [Program(work=math.inf) for _ in range(12 - sleepers)]
    right = [Program(work=2.5), Program(sleep=9)] + [Program(work=0.05) for _ in range(114)]
    await simulate(wrong + right if wrong_first else right + wrong)
    assert max(program.answered for program in wrong + right) < VERL_WAITS
    assert all(program.timed_out for program in wrong)
    assert not any(program.timed_out for program in right)


@pytest.mark.parametrize("work", [0.4, 2, 9])
@asynchronous
async def test_more_work_than_the_cores_can_do_in_time_queues_and_does_not_time_out(work):
    programs = [Program(work=work) for _ in range(128 if work < 9 else 32)]
    await simulate(programs)
    assert not any(program.timed_out for program in programs)


@asynchronous
async def test_on_an_idle_host_the_limit_is_the_timeout():
    for program in (Program(work=math.inf), Program(sleep=math.inf)):
        await simulate([program])
        assert program.answered == pytest.approx(TIMEOUT, abs=2 * STEP)


@asynchronous
async def test_the_cases_of_one_looping_program_hold_up_no_other_program_or_principal():
    others = [Program(work=0.05), Program(work=0.05, code=1, principal="bob")]
    await simulate([Program(work=math.inf, code=1) for _ in range(40)] + others)
    assert max(program.answered for program in others) < 1


def test_work_that_other_load_slowed_further_is_not_taken_for_sleep():
    limit = TimeLimit(TIMEOUT)
    assert not limit.is_passed_by(wall=19, cpu=1.5, slowdown=4)
    assert limit.is_passed_by(wall=15, cpu=0.05, slowdown=4)
    assert limit.is_passed_by(wall=10.1, cpu=10, slowdown=1)
