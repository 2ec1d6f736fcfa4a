"""StarGAN v2 with multi-scale feature fusion and multi-dimensional attention (Liu, Zhou, Pan and Zhang, 2023)."""

from functools import partial

from pydantic import Field

from stylecore.methods.stargan import StarGan
from stylecore.methods.stargan_config import StarGanConfig
from stylecore.nets.mfma import MDConv, PSConv
from stylecore.nets.stargan import CONVOLUTION, Convolution


class MfmaConfig(StarGanConfig):
    psconv: bool = True
    mdconv: bool = True
    mdconv_kernels: int = Field(1, ge=1, le=16)


class MfmaStarGan(StarGan):
    config_type = MfmaConfig
    network_settings = (*StarGan.network_settings, "psconv")

    @classmethod
    def convolutions(cls, config: StarGanConfig) -> tuple[Convolution, Convolution]:
        assert isinstance(config, MfmaConfig)
        dynamic = partial(MDConv, kernels=config.mdconv_kernels)
        return PSConv if config.psconv else CONVOLUTION, dynamic if config.mdconv else CONVOLUTION
