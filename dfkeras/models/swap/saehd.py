"""SAEHD, DeepFaceLab's main model, and its small fixed variant Quick96."""

from keras import ops

from dfkeras import losses
from dfkeras.layers import code_discriminator
from dfkeras.layers.convolution import serializable
from dfkeras.models.batching import together
from dfkeras.models.swap import networks
from dfkeras.models.swap.base import SIDES, Decoded, Swap, SwapModel, inputs_of
from dfkeras.models.swap.reconstruction import Reconstruction, dssim_windows, soften
from dfkeras.ops import Tensor
from dfkeras.settings.swap import Quick96Settings, SAEHDSettings
from dfkeras.training import Batch, Noise, Terms


@serializable
class SAEHD(SwapModel):
    """A face-swap autoencoder, after Perov et al., arXiv:2005.05535.

    `df` has a decoder for each person. `liae` has one decoder, which draws dst when half of its
    code comes from a second bottleneck. The arguments are the keys of `SAEHDSettings`.
    """

    Settings = SAEHDSettings

    def make_networks(self) -> None:
        settings = self.settings.in_effect()
        options, width = settings.options, settings.ae_dims * (2 if settings.is_liae else 1)
        self.encoder = networks.encoder(settings, options, "encoder")
        sizes = (self.encoder.output_shape[-1], width, settings.ae_dims)
        if settings.is_liae:
            self.inter_ab = networks.inter(settings, options, "inter_ab", *sizes)
            self.inter_b = networks.inter(settings, options, "inter_b", *sizes)
            self.decoder = networks.decoder(settings, options, "decoder", (*self.inter_b.output_shape[1:3], 2 * width))
            # Without warps it would learn to pass dst's identity through.
            self.inter_ab.trainable = settings.random_warp
        else:
            self.inter = networks.inter(settings, options, "inter", *sizes)
            self.decoder_src = networks.decoder(settings, options, "decoder_src", self.inter.output_shape[1:])
            self.decoder_dst = networks.decoder(settings, options, "decoder_dst", self.inter.output_shape[1:])
        if settings.true_face_power:
            self.true_face = code_discriminator(self.inter.output_shape[1:], name="true_face")
        self.make_discriminator()

    def encode(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        """The decoder's input for each side given; with dst, also for the `swap`."""
        features = together(self.encoder, inputs)
        codes = together(self.inter_ab if self.settings.is_liae else self.inter, features)
        if "dst" in codes:
            codes["swap"] = codes["dst"]
        if not self.settings.is_liae:
            return codes
        return {
            name: ops.concatenate([self.inter_b(features["dst"]) if name == "dst" else code, code], axis=-1)
            for name, code in codes.items()
        }

    def decode(self, codes: dict[str, Tensor], *names: str) -> dict[str, Decoded]:
        if self.settings.is_liae:
            return together(self.decoder, {name: codes[name] for name in names})
        return {name: (self.decoder_dst if name == "dst" else self.decoder_src)(codes[name]) for name in names}

    def rebuild(self, inputs: dict[str, Tensor], noise: Noise) -> dict[str, Decoded]:
        return self.decode(self.encode(inputs), *inputs)

    def call(self, dst: Tensor) -> Swap:
        codes = self.encode({"dst": dst})
        # Decoded apart, so that the compiler can drop the face branch of dst, of which only the mask is used.
        return Swap(*self.decode(codes, "swap")["swap"], self.decode(codes, "dst")["dst"][1])

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        settings = self.settings.in_effect()
        codes = self.encode(inputs_of(batch))
        sides = self.compare(batch, self.decode(codes, "src", "dst"))
        terms = self.reconstruction_terms(sides)
        if settings.face_style_power:
            terms["generator"]["face_style"] = 100 * settings.face_style_power * self._face_style(codes, sides["dst"])
        if settings.bg_style_power:
            terms["generator"]["bg_style"] = 0.1 * settings.bg_style_power * self._background_style(codes, sides["dst"])
        if settings.true_face_power:
            src_logits, dst_logits = self.true_face(codes["src"]), self.true_face(codes["dst"])
            terms["generator"]["true_face"] = settings.true_face_power * losses.generator_loss(src_logits)
            terms["true_face"] = {"true_face_discriminator": losses.discriminator_loss(dst_logits, src_logits) / 2}
        if settings.gan_power:
            self.add_gan_terms(terms, [sides["src"]], noise)
        return terms

    def _face_style(self, codes: dict[str, Tensor], dst: Reconstruction) -> Tensor:
        face, mask = self.decode({"swap": ops.stop_gradient(codes["swap"])}, "swap")["swap"]
        goal = ops.stop_gradient(dst.face * dst.mask)
        return losses.style(face * ops.stop_gradient(mask), goal, self.settings.resolution // 8)

    def _background_style(self, codes: dict[str, Tensor], dst: Reconstruction) -> Tensor:
        face, mask = self.decode(codes, "swap")["swap"]
        around = self.surroundings(mask, dst)
        window, _ = dssim_windows(self.settings.resolution)
        pair = (face * around, dst.target * around)
        return losses.dssim(*pair, window) + losses.mse(*pair)

    def surroundings(self, swap_mask: Tensor, dst: Reconstruction) -> Tensor:
        """Where the swap should look like the dst picture."""
        return 1 - ops.stop_gradient(ops.clip(soften(swap_mask * dst.mask), 0, 1))


@serializable
class Quick96(SAEHD):
    """SAEHD `df-ud` at 96 pixels, with narrow layers and gentle scaling."""

    Settings = Quick96Settings
    mask_edge_gain = 1

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        """Every third step learns from undistorted faces."""
        plain = ops.mod(self.step, 3) == 0
        inputs = {f"{side}_input": ops.where(plain, batch[f"{side}_target"], batch[f"{side}_input"]) for side in SIDES}
        return super().loss_terms(batch | inputs, noise)
