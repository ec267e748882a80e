"""The Brian2 networks of divisive normalization: shunting inhibition, in rates and in spikes.

Each input unit, and each recorded neuron, filters its own attended drive::

    τs·E′ = A(t)·D(t)ⁿ − E                  in units of σⁿ

Synapses pool the input units, first across space and then across the feature, into S. In the
rate network S shunts the neuron directly::

    τ·R′ = E − (1 + S)·R                    which settles at E/(1 + S), in a time τ/(1 + S)

In the spiking network S recruits a ladder of interneurons, each of which goes from silence to
its top rate over its own range of S. Their spikes open the shunt of a dendrite, and the dendrite
drives an integrate-and-fire soma. The shunt is stiff, so every step is exponential Euler.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ksigma.circuits.engine import Model

if TYPE_CHECKING:
    from brian2 import Network


class PooledNetwork(Model):
    """The input sheet and the suppressive pool that both networks share.

    Attributes
    ----------
    sheet, recorded
        The input units and the recorded neurons, each as (features, positions). Neurons do not
        feed back, so those that are not recorded need not be simulated.
    stimuli, fields
        How many stimuli and attention fields can drive it.
    powered
        Whether the drive has an exponent.
    """

    sheet: tuple[int, int]
    recorded: tuple[int, int]
    stimuli: int
    fields: int
    powered: bool
    steps: int
    dt: float

    def run(self, network: Network) -> None:
        """Run every step."""
        from brian2 import second

        network.run(self.steps * self.dt * second, namespace={})

    def _driven(self) -> str:
        """The equations of a unit that takes the stimuli and the attention fields."""
        drive = " + ".join(f"d{k}*course(t, {k})" for k in range(self.stimuli))
        gain = " + ".join(f"a{k}*course(t, {self.stimuli + k})" for k in range(self.fields))
        weights = [f"d{k}" for k in range(self.stimuli)] + [f"a{k}" for k in range(self.fields)]
        power = "**n" if self.powered else ""
        return f"""
            dE/dt = (attended - E)/tau_s : 1
            attended = (1 + {gain})*(baseline + {drive}){power} : 1 (constant over dt)
            tau_s : second (shared, constant)
            baseline : 1 (shared, constant)
            n : 1 (shared, constant)
        """ + "\n".join(f"{weight} : 1 (constant)" for weight in weights)

    def _parts(self, neuron: str, **spiking: str) -> dict[str, Any]:
        """The sheet, its pool, and recorded neurons with the further equations `neuron`."""
        import brian2 as b2
        import numpy as np

        clock = b2.Clock(self.dt * b2.second, name="steps")
        silence = np.zeros((self.steps, self.stimuli + self.fields))
        course = b2.TimedArray(silence, dt=clock.dt, name="course")
        driven = {"clock": clock, "method": "exponential_euler", "namespace": {"course": course}}
        (features, positions), (thetas, places) = self.sheet, self.recorded

        inputs = b2.NeuronGroup(features * positions, self._driven(), name="inputs", **driven)
        neurons = b2.NeuronGroup(
            thetas * places, f"{self._driven()}\n{neuron}", name="neurons", **driven, **spiking
        )
        # A sum is taken just before its target's turn, so S and E are of the same instant.
        relay = b2.NeuronGroup(features * places, "S : 1", name="relay", clock=clock, order=-4)
        pool = b2.NeuronGroup(thetas * places, "S : 1", name="pool", clock=clock, order=-2)
        summing = "w : 1 (constant)\nS_post = w*{}_pre : 1 (summed)"
        space = b2.Synapses(inputs, relay, summing.format("E"), name="space", clock=clock)
        space.connect(j=f"(i // {positions})*{places} + k for k in range({places})", namespace={})
        feature = b2.Synapses(relay, pool, summing.format("S"), name="feature", clock=clock)
        feature.connect(j=f"k*{places} + i % {places} for k in range({thetas})", namespace={})
        parts = course, inputs, neurons, relay, pool, space, feature
        return {part.name: part for part in parts}


class ShuntedRates(PooledNetwork):
    """The pool shunts each recorded neuron."""

    def build(self) -> list[Any]:
        """The Brian2 objects."""
        import brian2 as b2

        parts = self._parts("""
            dR/dt = (E - (1 + S)*R)/tau : 1
            S : 1
            tau : second (shared, constant)
        """)
        pool, neurons = parts["pool"], parts["neurons"]
        shunt = b2.Synapses(
            pool, neurons, "S_post = S_pre : 1 (summed)", name="shunt", clock=pool.clock
        )
        shunt.connect(j="i", namespace={})
        trace = b2.StateMonitor(neurons, "R", record=True, when="end", name="trace")
        return [*parts.values(), shunt, trace]


class ShuntedSpikes(PooledNetwork):
    """The pool recruits `rungs` interneurons for each recorded neuron; their spikes shunt it."""

    rungs: int

    def build(self) -> list[Any]:
        """The Brian2 objects."""
        import brian2 as b2

        # The excitation passes a second synapse, as the inhibition does: else it would arrive
        # first, and the dendrite would overshoot a thousandfold at every onset.
        parts = self._parts(
            """
            dg_e/dt = (E - g_e)/tau_s : 1
            dg_i/dt = -g_i/tau_s : 1
            dR/dt = (g_e - (1 + g_i)*R)/tau : 1
            dv/dt = gain*(R + resting) : 1
            tau : second (shared, constant)
            gain : Hz (shared, constant)
            resting : 1 (shared, constant)
            """,
            threshold="v >= 1",
            reset="v -= 1",
        )
        pool, neurons = parts["pool"], parts["neurons"]
        interneurons = b2.NeuronGroup(
            len(pool) * self.rungs,
            """
            dv/dt = top_rate*clip((S - rheobase)/span, 0, 1) : 1
            S : 1
            fired : 1
            rheobase : 1 (constant)
            span : 1 (constant)
            top_rate : Hz (shared, constant)
            """,
            threshold="v >= 1",
            reset="v -= 1; fired = 1",
            method="euler",
            name="interneurons",
            clock=pool.clock,
        )
        recruit = b2.Synapses(
            pool, interneurons, "S_post = S_pre : 1 (summed)", name="recruit", clock=pool.clock
        )
        recruit.connect(j=f"i*{self.rungs} + k for k in range({self.rungs})", namespace={})
        shunt = b2.Synapses(
            interneurons, neurons, "w : 1", on_pre="g_i_post += w", name="shunt", clock=pool.clock
        )
        shunt.connect(j=f"i // {self.rungs}", namespace={})
        spikes = b2.SpikeMonitor(neurons, name="spikes")
        return [*parts.values(), interneurons, recruit, shunt, spikes]
