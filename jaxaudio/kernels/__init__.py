"""`conv_pool`, the operation that the networks spend their time in, in three equivalent forms."""

from jaxaudio.kernels.dispatch import Form, conv_pool, default_form

__all__ = ["Form", "conv_pool", "default_form"]
