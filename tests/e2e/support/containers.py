"""Writes PyTorch, GGUF and importance-matrix files without torch or llama.cpp."""

import io
import pickle
import struct
import zipfile
from dataclasses import dataclass

import gguf
import numpy as np

STORAGE_CLASSES = {"float32": "FloatStorage", "float16": "HalfStorage", "int64": "LongStorage"}
STORAGE_CLASSES |= {"int8": "CharStorage", "uint8": "ByteStorage", "bfloat16": "BFloat16Storage"}


@dataclass(frozen=True)
class Global:
    """Pickles as a reference to something that need not exist here."""

    module: str
    name: str


@dataclass
class Call:
    function: Global
    arguments: tuple
    state: object = None  # the attributes of the object that the call builds


@dataclass
class Storage:
    key: str
    values: np.ndarray


def view(storage, first, shape, strides):
    """A tensor, with its position and strides counted in values."""
    hooks = Call(Global("collections", "OrderedDict"), ())
    rebuild = Global("torch._utils", "_rebuild_tensor_v2")
    return Call(rebuild, (storage, first, shape, strides, False, hooks))


def dense(key, values):
    strides = tuple(stride // values.itemsize for stride in values.strides)
    return view(Storage(key, values), 0, values.shape, strides)


def state_dict(tensors, key_prefix=""):
    """Gives each array a storage of its own."""
    return {name: dense(key_prefix + name, array.copy("C")) for name, array in tensors.items()}


class TorchPickler(pickle._Pickler):
    def __init__(self, file, protocol):
        super().__init__(file, protocol)
        self.storages = {}

    def persistent_id(self, value):
        if not isinstance(value, Storage):
            return None
        self.storages[value.key] = value.values.tobytes()
        kind = Global("torch", STORAGE_CLASSES[value.values.dtype.name])
        return ("storage", kind, value.key, "cpu", value.values.size)

    def save(self, value, save_persistent_id=True):
        if isinstance(value, Global):
            self.write(pickle.GLOBAL + f"{value.module}\n{value.name}\n".encode())
        elif isinstance(value, Call):
            self.save(value.function)
            self.save(value.arguments)
            self.write(pickle.REDUCE)
            if value.state is not None:
                self.save(value.state)
                self.write(pickle.BUILD)
        else:
            super().save(value, save_persistent_id)


def save_zip(path, members, compression=zipfile.ZIP_STORED, zip64=False):
    usual_limit = zipfile.ZIP64_LIMIT
    zipfile.ZIP64_LIMIT = 0 if zip64 else usual_limit
    try:
        with zipfile.ZipFile(path, "w", compression) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    finally:
        zipfile.ZIP64_LIMIT = usual_limit
    return path


def save_torch(path, saved, protocol=2, **options):
    stream = io.BytesIO()
    pickler = TorchPickler(stream, protocol)
    pickler.dump(saved)
    members = {"archive/data.pkl": stream.getvalue(), "archive/byteorder": b"little"}
    members |= {f"archive/data/{key}": content for key, content in pickler.storages.items()}
    return save_zip(path, members, **options)


def finish_gguf(writer, tensors):
    """Adds tensors and writes the file. Each is an array, or a pair of blocks and their type."""
    for name, tensor in tensors.items():
        blocks, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def save_gguf(path, tensors, metadata=None, label="flux", **options):
    writer = gguf.GGUFWriter(path, label, **options)
    for key, value in (metadata or {}).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    finish_gguf(writer, tensors)
    return path


def quantized(values, type_name):
    kind = gguf.GGMLQuantizationType[type_name]
    return gguf.quantize(values, kind), kind


def save_old_imatrix(path, entries, calls=3):
    content = struct.pack("<i", len(entries))
    for name, means in entries.items():
        content += struct.pack("<i", len(name)) + name.encode()
        content += struct.pack("<ii", calls, means.size) + (means * calls).astype("<f4").tobytes()
    path.write_bytes(content + struct.pack("<i", calls))
    return path


def save_gguf_imatrix(path, entries, inputs=8):
    tensors = {}
    for name, means in entries.items():
        sums = np.atleast_2d(means * inputs).astype(np.float32)
        tensors[f"{name}.in_sum2"] = sums
        tensors[f"{name}.counts"] = np.full((len(sums), 1), inputs, np.float32)
    return save_gguf(path, tensors, {"general.type": "imatrix"})
