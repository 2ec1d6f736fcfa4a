"""CycleGAN with deep feature transfer (Shi and Zhu)."""

from stylecore.methods.cyclegan import CycleGan


class SharedCycleGan(CycleGan):
    """Keeps CycleGAN's norm and rate, not the paper's, so that a comparison shows the architecture alone."""

    shares_outer_parts = True
