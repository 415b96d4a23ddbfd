"""An imaginary species is a set of traits. Each is a standard normal draw, that a voice reads."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxaudio.synthesis.draws import Draws

KNOTS = 6  # A course over a call goes through so many points.
NOTE_KNOTS = 4
FORMANTS = 3
_MELODY_NOTES = 8
_BODY_KNOTS = 14


class Trait(NamedTuple):
    """How many numbers a trait has, and their usual SD among the animals of one species."""

    size: int
    spread: float


# The traits of a group change together from one species to a related one. Those that start with
# `has_` turn something on, and are the same throughout a species.
GROUPS = {
    "pitch": {"pitch": Trait(1, 0.08)},
    "size": {"size": Trait(1, 0.35)},
    "contour": {"contour": Trait(KNOTS, 0.3), "contour_depth": Trait(1, 0.2)},
    "wobble": {
        "has_vibrato": Trait(1, 0.0),
        "vibrato_rate": Trait(1, 0.1),
        "vibrato_depth": Trait(1, 0.25),
        "roughness": Trait(1, 0.25),
    },
    "harmonics": {
        "brightness": Trait(1, 0.2),
        "hollowness": Trait(1, 0.25),
        "has_second_tone": Trait(1, 0.0),
        "second_tone": Trait(2, 0.1),
    },
    "noise": {"noisiness": Trait(1, 0.15), "noise_band": Trait(3, 0.12)},
    "breath": {"breath": Trait(KNOTS, 0.2), "breath_depth": Trait(1, 0.1)},
    "formants": {
        "has_formants": Trait(1, 0.0),
        "formants": Trait(FORMANTS, 0.12),
        "formant_widths": Trait(FORMANTS, 0.3),
        "formant_gains": Trait(FORMANTS, 0.3),
    },
    "vowels": {"vowels": Trait(FORMANTS * KNOTS, 0.25), "vowel_depth": Trait(1, 0.15)},
    "body": {"body": Trait(_BODY_KNOTS, 0.3), "body_depth": Trait(1, 0.15)},
    "darkening": {"darkening": Trait(1, 0.2), "effort": Trait(1, 0.2)},
    "length": {"length": Trait(1, 0.15)},
    "envelope": {
        "attack": Trait(1, 0.25),
        "decay": Trait(1, 0.25),
        "loudness": Trait(KNOTS, 0.3),
        "loudness_depth": Trait(1, 0.2),
    },
    "bouts": {"has_repeats": Trait(1, 0.3), "gap": Trait(1, 0.3), "unevenness": Trait(1, 0.2)},
    "notes": {
        "has_notes": Trait(1, 0.0),
        "note_period": Trait(1, 0.08),
        "note_duty": Trait(1, 0.2),
        "note_attack": Trait(1, 0.2),
        "acceleration": Trait(1, 0.2),
    },
    "sweep": {"sweep": Trait(NOTE_KNOTS, 0.2), "sweep_depth": Trait(1, 0.15)},
    "melody": {"melody": Trait(_MELODY_NOTES, 0.5), "melody_depth": Trait(1, 0.2)},
    "pulses": {
        "has_pulses": Trait(1, 0.0),
        "pulse_rate": Trait(1, 0.08),
        "pulse_sharpness": Trait(1, 0.25),
        "pulse_unevenness": Trait(1, 0.2),
    },
}
TRAITS = {name: trait for group in GROUPS.values() for name, trait in group.items()}
_COUNTS = [trait.size for trait in TRAITS.values()]
_FIRSTS = dict(zip(TRAITS, np.cumsum([0, *_COUNTS]).tolist(), strict=False))
_SPREADS = np.repeat([trait.spread for trait in TRAITS.values()], _COUNTS)
_GROUP_OF = np.repeat(
    range(len(GROUPS)), [sum(t.size for t in g.values()) for g in GROUPS.values()]
)

_VARIETY_SD = 0.7  # Of the logarithm of a group's spread, from one species to another.
_MOST_SPREAD = 0.9
_CHANGED_SHARE = (0.1, 0.6)  # Of the groups, in a related species.


class Species(NamedTuple):
    """The numbers of all `TRAITS` in a row, and how much each differs between two animals."""

    traits: Float[Array, "*batch traits"]
    spreads: Float[Array, "*batch traits"]

    def normal(self, name: str) -> Float[Array, "..."]:
        """Returns a trait: one number, or a row of them."""
        first, count = _FIRSTS[name], TRAITS[name].size
        return self.traits[first] if count == 1 else self.traits[first : first + count]

    def between(self, name: str, low: float, high: float) -> Float[Array, "..."]:
        """Returns a trait as evenly spread over a range."""
        return low + (high - low) * jax.scipy.special.ndtr(self.normal(name))

    def times(self, name: str, low: float, high: float) -> Float[Array, "..."]:
        """Returns a trait as evenly spread over the octaves of a range."""
        return jnp.exp(self.between(name, float(np.log(low)), float(np.log(high))))

    def has(self, name: str, share: float) -> Array:
        """Says whether it is among that share of all species."""
        return self.between(f"has_{name}", 0.0, 1.0) < share


def imagine(key: PRNGKeyArray) -> Species:
    """Returns a new species. Some always sound alike, and others vary widely in some ways."""
    draw = Draws(key, 1 + len(GROUPS) + len(_SPREADS))
    varieties = draw.normal(1 + len(GROUPS))
    variety = jnp.exp(_VARIETY_SD * (varieties[0] + varieties[1:][_GROUP_OF]) / 2**0.5)
    spreads = jnp.minimum(_SPREADS * variety, _MOST_SPREAD)
    return Species(draw.normal(len(_SPREADS)), spreads)


def relative(key: PRNGKeyArray, species: Species) -> Species:
    """Returns another species that shares most groups of traits, so is hard to tell from it."""
    draw = Draws(key, 1 + len(GROUPS) + len(_SPREADS))
    share = draw.between(*_CHANGED_SHARE)
    is_new = (jax.scipy.special.ndtr(draw.normal(len(GROUPS))) < share)[_GROUP_OF]
    return species._replace(traits=jnp.where(is_new, draw.normal(len(_SPREADS)), species.traits))


def individual(key: PRNGKeyArray, species: Species) -> Species:
    """Returns one animal of a species. Over all species, its traits are standard normal too."""
    own = species.spreads * jax.random.normal(key, species.traits.shape)
    return species._replace(traits=jnp.sqrt(1 - species.spreads**2) * species.traits + own)
