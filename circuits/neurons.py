"""The equations of a cortical cell, in Brian2's notation. Every population uses these.

A neuron model says how the membrane potential v moves under an input I. The input is the same
for all models. Conductances are in units of the leak, so currents are in volts::

    I = bias + dendrite + g_e·(0 mV − v) + g_i·(−75 mV − v)
    dendrite = (stimulus + drive)·(1 + g_gate) / (1 + g_shunt)

Each spike that arrives raises one of the five synaptic variables, which then decays.
"""

from typing import Literal

from pydantic import model_validator

from ksigma.parameters import Parameters

Receptor = Literal["g_e", "g_i", "drive", "g_gate", "g_shunt"]
"""What a synapse raises: excitation or inhibition at the soma, or a dendritic input."""

EXCITATORY: tuple[Receptor, ...] = ("g_e", "drive", "g_gate")
INHIBITORY: tuple[Receptor, ...] = ("g_i", "g_shunt")
RECEPTORS = (*EXCITATORY, *INHIBITORY)

REST, RESET, THRESHOLD = -65.0, -60.0, -50.0
"""Of the built-in models, in millivolts."""

EXCITATORY_REVERSAL, INHIBITORY_REVERSAL = 0.0, -75.0

# With this `tau`, an Euler step is implicit in the two conductances. It has the same resting
# points as a step with tau_m, and stays stable however large the conductances grow.
INPUTS = f"""
I = bias + dendrite + g_e*({EXCITATORY_REVERSAL}*mV - v) + g_i*({INHIBITORY_REVERSAL}*mV - v) : volt
dendrite = (stimulus + drive)*(1 + g_gate)/(1 + g_shunt) : volt
tau = tau_m + dt*(g_e + g_i) : second
dg_e/dt = -g_e/tau_g_e : 1
dg_i/dt = -g_i/tau_g_i : 1
ddrive/dt = -drive/tau_drive : volt
dg_gate/dt = -g_gate/tau_g_gate : 1
dg_shunt/dt = -g_shunt/tau_g_shunt : 1
stimulus : volt
bias : volt (constant)
noise : volt*second**-0.5 (constant)
b : volt (constant)
""" + "".join(f"tau_{name} : second (constant)\n" for name in ("m", "w", "ref", *RECEPTORS))

# Brian2's default test counts whole steps in 64-bit integers, which few processors vectorize.
REFRACTORY = "t - lastspike < tau_ref - dt/2"


class Neuron(Parameters):
    """A neuron model, as Brian2 equations. Write your own to use it in any cortical circuit.

    The equations define the membrane potential ``v``. They may use the input ``I`` (in volts),
    the membrane's time constant ``tau``, the noise term ``noise*xi``, and the adaptation's step
    ``b`` and time constant ``tau_w``. Each `Population` sets those for its own cells. Further
    variables start at zero.

    Attributes
    ----------
    equations, threshold, reset
        As in Brian2's ``NeuronGroup``.

    Examples
    --------
    >>> quadratic = Neuron(
    ...     equations='''
    ...     dv/dt = ((v + 65*mV)*(v + 45*mV)/(20*mV) - w + I)/tau + noise*xi : volt
    ...     dw/dt = -w/tau_w : volt''',
    ...     threshold="v > -30*mV",
    ...     reset="v = -60*mV; w += b",
    ... )
    """

    equations: str
    threshold: str
    reset: str

    @model_validator(mode="after")
    def _defines_the_membrane(self) -> "Neuron":
        if "dv/dt" not in self.equations.replace(" ", ""):
            raise ValueError("the equations must define the membrane potential, as dv/dt = ...")
        return self


ADAPTIVE_LIF = Neuron(
    equations=f"""
    dv/dt = ({REST}*mV - v - w + I)/tau + noise*xi : volt (unless refractory)
    dw/dt = -w/tau_w : volt
    """,
    threshold=f"v > {THRESHOLD}*mV",
    reset=f"v = {RESET}*mV; w += b",
)
"""Leaky integrate-and-fire, with a current w that each spike raises. It is the default."""

# The exponential's foot lies at -48 mV, so that the rheobase is that of the leaky cell.
ADEX = Neuron(
    equations=f"""
    dv/dt = ({REST}*mV - v + upstroke - w + I)/tau + noise*xi : volt (unless refractory)
    upstroke = 2*mV*exp((v + 48*mV)/(2*mV)) : volt
    dw/dt = (0.05*(v - {REST}*mV) - w)/tau_w : volt
    """,
    threshold="v > -40*mV",
    reset=f"v = {RESET}*mV; w += b",
)
"""The adaptive exponential integrate-and-fire cell of Brette & Gerstner (2005)."""

NEURONS = {"lif": ADAPTIVE_LIF, "adex": ADEX}
NeuronName = Literal["lif", "adex"]
