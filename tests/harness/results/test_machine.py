"""Times are compared only on one machine, so its id must change with the processor."""

import platform

import pytest

from knapbench.harness.results import machine

X86 = "processor\t: 0\ncpu family\t: {}\nmodel\t\t: {}\nmodel name\t: AMD EPYC\ncpu MHz\t\t: {}\n"
ARM = "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: {}\n"


@pytest.fixture
def machine_with(tmp_path, monkeypatch):
    path = tmp_path / "cpuinfo"
    monkeypatch.setattr(machine, "_CPU_INFO", path)

    def read(cpu_info):
        if cpu_info is not None:
            path.write_text(cpu_info)
        return machine.this_machine.__wrapped__()

    return read


def test_generations_that_share_a_name_are_different_machines(machine_with):
    generations = [X86.format(25, 1, 2600), X86.format(25, 17, 2600), X86.format(26, 1, 2600)]
    generations += [ARM.format("0xd0c"), ARM.format("0xd40")]
    assert len({machine_with(cpu_info).id for cpu_info in generations}) == len(generations)


def test_another_clock_rate_is_the_same_machine(machine_with):
    assert machine_with(X86.format(26, 2, 2600)).id == machine_with(X86.format(26, 2, 3700)).id


def test_the_processor_is_named_with_its_generation(machine_with):
    assert machine_with(X86.format(26, 2, 2600)).processor == "AMD EPYC (cpu family 26, model 2)"


def test_a_system_that_does_not_describe_its_processor_gives_the_architecture(machine_with):
    assert machine_with(None).processor == platform.machine()
