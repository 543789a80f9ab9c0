"""What jaxssl assumes of JAX beyond its stable API. After an upgrade, a failure here names what to mend."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxssl.numerics import host, internals

pytestmark = pytest.mark.filterwarnings("error")


def test_some_equations_of_a_jaxpr_run_as_a_function():
    jaxpr = jax.jit(lambda x: jnp.sin(x + 1) * 2).trace(1.0).jaxpr
    first = jaxpr.eqns[0]
    assert isinstance(first.invars[0], internals.Var) and isinstance(first.invars[1], internals.Literal)
    part = internals.part_of(jaxpr, jaxpr.invars, [first], first.outvars)
    assert internals.eval_jaxpr(part, [], 4.0) == [5.0]


def test_a_loop_shows_its_body_and_its_length():
    (loop,) = jax.jit(lambda x: jax.lax.map(jnp.sin, x)).trace(np.ones(7)).jaxpr.eqns
    (body,) = internals.jaxprs_in_params(loop.params)
    assert loop.params["length"] == 7 and "sin" in str(body)


def test_machine_code_survives_pickling():
    compiled = jax.jit(jnp.square).lower(3.0).compile()
    assert internals.deserialize(pickle.loads(pickle.dumps(internals.serialize(compiled))))(3.0) == 9


def test_a_large_constant_is_in_the_text_or_among_the_hoisted_ones():
    def described(table):
        lowered = jax.jit(lambda x: x * table).lower(1.0)
        return lowered.as_text(), [
            np.asarray(each).tobytes() for each in internals.hoisted_constants(lowered)
        ]

    assert described(np.arange(9000.0)) != described(np.where(np.arange(9000) == 4500, 0, np.arange(9000.0)))


@pytest.mark.skipif(
    jax.default_backend() != "cpu" or os.uname().machine != "x86_64", reason="reads x86 names"
)
def test_the_hardware_lists_the_instruction_sets_and_is_the_same_in_each_process():
    script = "from jaxssl.numerics import internals; print(internals.hardware().hex())"
    assert b"sse2" in internals.hardware()
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True).strip()
        == internals.hardware().hex()
    )


def test_the_foreign_function_interface_has_the_version_that_our_structures_copy():
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    major, minor = (
        int(re.search(rf"define XLA_FFI_API_{part} (\d+)", header)[1]) for part in ("MAJOR", "MINOR")
    )
    assert major == host.API_VERSION[0] and minor >= host.API_VERSION[1]


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the steps run only on a CPU")
def test_a_step_on_the_host_gets_its_arrays_and_passes_its_error_on():
    @host.on_host
    def _doubled_unless_negative(values, result):
        if values.min() < 0:
            raise ValueError("a negative value")
        result[:] = 2 * values

    step = jax.jit(lambda x: _doubled_unless_negative(jax.ShapeDtypeStruct(x.shape, x.dtype), x))
    assert step(jnp.arange(6.0).reshape(2, 3)).tolist() == [[0, 2, 4], [6, 8, 10]]
    with pytest.raises(Exception, match="a negative value"):
        step(-jnp.ones((2, 3))).block_until_ready()
