"""How the time to find a graph's frontier grows with depth, on the Llama-70B shape.

python benchmarks/planning_time.py 10 20 40 80
"""

import argparse
import time
from dataclasses import replace

from knapbench.planner.graph.choice import frontier
from knapbench.planner.graph.joint import JointGraph
from knapbench.planner.models.architectures import BUILT_IN
from knapbench.planner.models.source import Source
from knapbench.planner.models.tracing import with_joint_graph

MODEL = "llama2-70b"


def nodes_and_seconds(layers: int) -> tuple[int, float]:
    def timed(graph: JointGraph) -> tuple[int, float]:
        began = time.perf_counter()
        frontier(graph)
        return len(graph.nodes), time.perf_counter() - began

    whole = BUILT_IN[MODEL]
    shallower = replace(whole, config=whole.config | {"num_hidden_layers": layers})
    return with_joint_graph(Source(MODEL, shallower), "inductor", "cpu", timed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("layers", type=int, nargs="+")
    depths = parser.parse_args().layers
    nodes_and_seconds(2)  # compiles or loads the kernels
    print("| layers | nodes | seconds |\n|---|---|---|")
    for depth in depths:
        nodes, seconds = nodes_and_seconds(depth)
        print(f"| {depth} | {nodes:,} | {seconds:.1f} |", flush=True)
