"""Signal processing in jnp: pure, differentiable, and for one clip at a time.

The names below are the public ones (docs/reference/library.md). None is a submodule's name.
"""

from jaxaudio.dsp.filterbank import Bank, match_mel
from jaxaudio.dsp.filterbank import power as filterbank_power
from jaxaudio.dsp.gabor import analysis as gabor_analysis
from jaxaudio.dsp.gabor import bounds as gabor_bounds
from jaxaudio.dsp.gabor import dual as gabor_dual
from jaxaudio.dsp.gabor import synthesis as gabor_synthesis
from jaxaudio.dsp.gabor import tight as gabor_tight
from jaxaudio.dsp.nsgt import Frame as NsgtFrame
from jaxaudio.dsp.nsgt import analysis as nsgt_analysis
from jaxaudio.dsp.nsgt import constant_q_bands, mel_bands
from jaxaudio.dsp.nsgt import frame as nsgt_frame
from jaxaudio.dsp.nsgt import spectrogram as nsgt_spectrogram
from jaxaudio.dsp.nsgt import synthesis as nsgt_synthesis
from jaxaudio.dsp.scattering import Outputs as ScatteringOutputs
from jaxaudio.dsp.scattering import scatter
from jaxaudio.dsp.spectral import (
    hann,
    istft,
    mel_edges,
    mel_filters,
    mel_spectrogram,
    pcen,
    power_to_db,
    spectrogram,
    stft,
)
from jaxaudio.dsp.vocoder import phase_vocoder, pitch_shift, time_stretch

__all__ = [
    "Bank",
    "NsgtFrame",
    "ScatteringOutputs",
    "constant_q_bands",
    "filterbank_power",
    "gabor_analysis",
    "gabor_bounds",
    "gabor_dual",
    "gabor_synthesis",
    "gabor_tight",
    "hann",
    "istft",
    "match_mel",
    "mel_bands",
    "mel_edges",
    "mel_filters",
    "mel_spectrogram",
    "nsgt_analysis",
    "nsgt_frame",
    "nsgt_spectrogram",
    "nsgt_synthesis",
    "pcen",
    "phase_vocoder",
    "pitch_shift",
    "power_to_db",
    "scatter",
    "spectrogram",
    "stft",
    "time_stretch",
]
