"""Picture and video files, and colour. Pictures are channels-last RGB."""

from dfkeras.media.images import list_images, read_image, resize, to_float, to_uint8, write_image

__all__ = ["list_images", "read_image", "resize", "to_float", "to_uint8", "write_image"]
