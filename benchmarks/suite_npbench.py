"""The NumPy kernels of an NPBench checkout (github.com/spcl/npbench), unchanged."""

import copy
import functools
import json

from workloads import Workload, load_module

# Loops and stencils with no matrix product: here the compiler's own code decides the time.
CORE_KERNELS = (
    "adi", "arc_distance", "compute", "crc16", "fdtd_2d", "hdiff",
    "heat_3d", "jacobi_1d", "jacobi_2d", "nussinov", "seidel_2d", "syrk",
)  # fmt: skip


def workloads(checkout, preset):
    return {
        path.stem: kernel(checkout, json.loads(path.read_text())["benchmark"], preset)
        for path in sorted((checkout / "bench_info").glob("*.json"))
    }


def kernel(checkout, info, preset):
    folder = checkout / "npbench" / "benchmarks" / info["relative_path"]

    @functools.cache
    def originals():
        values = dict(info["parameters"][preset])
        if init := info.get("init"):
            initialise = getattr(load_module(folder / f"{info['module_name']}.py"), init["func_name"])
            made = initialise(*(values[name] for name in init["input_args"]))
            names = init["output_args"]
            values.update(zip(names, made if len(names) > 1 else [made], strict=True))
        return tuple(values[name] for name in info["input_args"])

    return Workload(
        source=folder / f"{info['module_name']}_numpy.py",
        top=info["func_name"],
        make_arguments=lambda module: copy.deepcopy(originals()),
        tolerance=info.get("norm_error", Workload.tolerance),
    )
