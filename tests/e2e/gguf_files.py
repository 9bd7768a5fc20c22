"""Reads and rewrites GGUF files with the gguf package."""

from pathlib import Path

import gguf
import numpy as np

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "gguf"
Type = gguf.GGMLQuantizationType


class Gguf:
    """`keys` maps a key to (value, *types). `tensors` maps a name to floats, or to (bytes, type)."""

    def __init__(self, name):
        reader = gguf.GGUFReader(FIXTURES / f"{name}.gguf")
        self.keys = {
            key: (field.contents(), *field.types) for key, field in reader.fields.items() if key[:5] != "GGUF."
        }
        self.tensors = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in reader.tensors}

    def set(self, key, value):
        self.keys[key] = (value, *self.keys[key][1:])

    def separate(self, joined, first, second, rows=None, axis=0):
        for name in [name for name in self.tensors if f".{joined}." in name]:
            whole = self.tensors.pop(name)
            parts = np.split(whole, [rows or whole.shape[axis] // 2], axis)
            self.tensors |= {
                name.replace(joined, part): data for part, data in zip((first, second), parts, strict=True)
            }

    def write(self, path, **options):
        writer = gguf.GGUFWriter(path, self.keys["general.architecture"][0], **options)
        for key, entry in self.keys.items():
            if key != "general.architecture":
                writer.add_key_value(key, *entry)
        for name, tensor in self.tensors.items():
            data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
            writer.add_tensor(name, np.ascontiguousarray(data), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path
