"""Converting an env's frames to images, and compressing them for the browser."""

import io
import math

import numpy as np
import PIL.Image


def as_image(frame: np.ndarray) -> PIL.Image.Image:
    if frame.dtype != np.uint8:
        frame = np.clip(frame * 255.0 if frame.max() <= 1 else frame, 0, 255).astype(np.uint8)
    image = PIL.Image.fromarray(frame[..., 0] if frame.shape[2:] == (1,) else frame)
    return image if image.mode == "RGB" else image.convert("RGB")


def encode_frame(frame: np.ndarray, pixels: int) -> bytes:
    """Compress a frame to at most `pixels` a side. JPEG is six times as fast as PNG, but blurs small images."""
    image, file = as_image(frame), io.BytesIO()
    if (factor := math.ceil(max(image.size) / pixels)) > 1:
        image = image.reduce(factor)
    if factor == 1 and image.width * image.height <= 200 * 200:
        image.save(file, "PNG", compress_level=1)
    else:
        image.save(file, "JPEG", quality=85)
    return file.getvalue()
