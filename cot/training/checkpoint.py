"""The checkpoint file: safetensors, so that loading runs no code, with JSON in its header."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from cot.errors import InputError, UnusableCheckpointError
from cot.storage.files import write_atomically
from cot.storage.migrations import FORMAT_VERSION, check_format, migrate_checkpoint_notes

Weights = dict[str, Tensor]

# The file has its own fixed names for the weights, so that renaming a module in the code leaves
# old checkpoints readable. In a block, both names have the prefix "blocks.N.".
_NAME_IN_FILE = {
    "token_embedding.weight": "embedding",
    "position_embedding.weight": "place",
    "attention.qkv.weight": "qkv",
    "attention.out.weight": "out",
    "mlp.up.weight": "up",
    "mlp.down.weight": "down",
    "lm_head.weight": "head",
}
_NAME_IN_CODE = {in_file: in_code for in_code, in_file in _NAME_IN_FILE.items()}


class Checkpoint(NamedTuple):
    tensors: Weights  # by their names in the code
    metadata: dict[str, Any]  # JSON: the fingerprint, the losses and the evaluations

    def compute_checksum(self) -> str:
        tensors = save(_rename_tensors(self.tensors, _NAME_IN_FILE))
        metadata = json.dumps(self.metadata, sort_keys=True).encode()
        return hashlib.sha256(tensors + metadata).hexdigest()


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    checksum = checkpoint.compute_checksum()
    header = {"format": FORMAT_VERSION, "sha256": checksum, "notes": checkpoint.metadata}
    tensors = _rename_tensors(checkpoint.tensors, _NAME_IN_FILE)
    write_atomically(path, save(tensors, {"cot": json.dumps(header)}))


def load_checkpoint(path: Path) -> Checkpoint:
    if not path.exists():
        raise UnusableCheckpointError(f"its checkpoint {path.name} is missing")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["cot"])
            tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
        check_format(path, header["format"])
        checkpoint = Checkpoint(_rename_tensors(tensors, _NAME_IN_CODE), header["notes"])
        if checkpoint.compute_checksum() != header["sha256"]:
            raise ValueError("checksum mismatch")
        if header["format"] == 1:
            return checkpoint._replace(metadata=migrate_checkpoint_notes(checkpoint.metadata))
        return checkpoint
    except InputError as error:
        raise UnusableCheckpointError(str(error)) from error
    except (SafetensorError, KeyError, ValueError) as error:
        raise UnusableCheckpointError(f"its checkpoint {path.name} is corrupt ({error})") from error


def _rename_tensors(tensors: Weights, names: dict[str, str]) -> Weights:
    renamed = {}
    for name, tensor in tensors.items():
        local_name = re.sub(r"^blocks\.\d+\.", "", name)
        prefix = name.removesuffix(local_name)
        renamed[prefix + names.get(local_name, local_name)] = tensor
    return renamed
