"""Opening, uploading, saving and downloading drafts. Nothing outside the root directory is read or written."""

import io
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PureWindowsPath

from pinnspec.drafts.draft import Draft, get_base_name
from pinnspec.errors import InputError
from pinnspec.io.files import write_atomically
from pinnspec.spec.document import Document
from pinnspec.spec.file_resolver import MAX_SPEC_BYTES, FileResolver, decode_spec_text
from pinnspec.spec.yaml_tree import Node

SPEC_SUFFIXES = (".yaml", ".yml")
MAX_SEARCHED_DIRECTORY_COUNT = 2000
_SKIPPED_DIRECTORIES = {"node_modules", "site-packages", "__pycache__"}


@dataclass(frozen=True)
class FileUse:
    """Where a file that a spec names comes from, or an attachment that it does not name.

    Attributes:
        name: As written in the spec; None for an unused attachment.
        attachment: The name of the attachment, unless the file is read from the disk.
        path: Its path on the disk, relative to the root directory where possible.
    """

    name: str | None
    attachment: str | None
    path: str | None
    byte_count: int


def list_file_uses(draft: Draft, document: Document | None, root: Path) -> list[FileUse]:
    """Returns the source of each file of `document`, and then the other attachments of `draft`."""
    uses = []
    for name, content in document.files.items() if document else ():
        if document and (path := document.paths.get(name)):
            shown_path = path.relative_to(root.resolve()) if path.is_relative_to(root.resolve()) else path
            uses.append(FileUse(name, None, str(shown_path), len(content)))
        else:
            uses.append(FileUse(name, name if name in draft.attachments else get_base_name(name), None, len(content)))
    used_names = {use.attachment for use in uses}
    unused = ((name, content) for name, content in draft.attachments.items() if name not in used_names)
    return uses + [FileUse(None, name, None, len(content)) for name, content in unused]


def list_spec_files(root: Path) -> list[str]:
    """Returns the relative paths of the YAML files under `root`, shallowest first, skipping hidden directories."""
    paths = []
    for directory, subdirectories, names in islice(os.walk(root), MAX_SEARCHED_DIRECTORY_COUNT):
        subdirectories[:] = sorted(
            name for name in subdirectories if name[0] != "." and name not in _SKIPPED_DIRECTORIES
        )
        paths += [Path(directory, name).relative_to(root) for name in names if name.lower().endswith(SPEC_SUFFIXES)]
    return [path.as_posix() for path in sorted(paths, key=lambda path: (len(path.parts), path))]


def open_draft(name: str, root: Path) -> Draft:
    """Reads the spec at the relative path `name`. It need not be valid."""
    content = FileResolver({}, root, allowed_root=root).read(Node(name, "", 0), MAX_SPEC_BYTES)
    return Draft(_decode_text(content, name), name)


def import_uploads(draft: Draft, uploads: Mapping[str, bytes], root: Path) -> tuple[Draft, bool]:
    """Returns `draft` with `uploads` attached and False or, if they contain a spec, a new draft and True.

    A new draft keeps the earlier uploads. If exactly one file under `root` has the spec's name and text, the draft is
    that file, and reads the files beside it.
    """
    texts = {name: _decode_text(uploads[name], name) for name in uploads if name.lower().endswith(SPEC_SUFFIXES)}
    including_texts = {draft.file: draft.text} | texts
    main_names = [
        name
        for name in texts
        if not any(_includes_file(text, name) for file, text in including_texts.items() if file != name)
    ]
    if len(main_names) > 1:
        raise InputError("Upload one spec at a time, with the files that it names.")
    others = {name: content for name, content in uploads.items() if name not in main_names}
    if not main_names:
        return draft.with_uploads(others), False
    (name,) = main_names
    copies = [
        path for path in list_spec_files(root) if get_base_name(path) == name and _has_text(path, root, texts[name])
    ]
    return Draft(texts[name], copies[0] if len(copies) == 1 else name).with_uploads(draft.get_uploads() | others), True


@dataclass(frozen=True)
class SavePlan:
    """The files that saving would write, and the draft afterwards."""

    contents: Mapping[Path, bytes]
    saved_draft: Draft

    def list_existing_paths(self) -> list[Path]:
        return [path for path in self.contents if path.exists()]

    def write_files(self, *, overwrite: bool) -> None:
        """Writes the files. If one of them exists, nothing is written unless `overwrite` is set."""
        if not overwrite and (existing_paths := self.list_existing_paths()):
            raise InputError(f"{', '.join(path.name for path in existing_paths)} already exists, with other content")
        for path, content in self.contents.items():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with write_atomically(path) as temporary_path:
                    temporary_path.write_bytes(content)
            except OSError as error:
                raise InputError(f"{path.name} cannot be saved: {error.strerror}") from error


def plan_save(draft: Draft, document: Document | None, name: str, root: Path) -> SavePlan:
    """Plans to save `draft` under the relative path `name`, with its files beside it.

    `document` is None if the draft is invalid. The files that it names are then unknown, so all attachments are saved.
    """
    name = name.strip()
    if not name:
        raise InputError("give the spec a file name")
    spec_path = Path(name if name.lower().endswith(SPEC_SUFFIXES) else f"{name}.yaml")
    contents = {spec_path: draft.text.encode()}
    attachments = dict(draft.attachments)
    for use in list_file_uses(draft, document, root):
        if use.attachment and (use.name or document is None):
            relative_path = PureWindowsPath(use.name or use.attachment).as_posix()
            contents[spec_path.parent / relative_path] = draft.attachments[use.attachment]
            if document:  # Otherwise an upload may stand for a name in another directory, and must stay attached.
                attachments.pop(use.attachment, None)
        elif document and use.name and use.path and not (Path(use.path).is_absolute() or Path(use.name).is_absolute()):
            relative_path = os.path.relpath(use.path, Path(draft.file).parent)
            contents[spec_path.parent / relative_path] = document.files[use.name]
    changed_contents = {}
    for path, content in contents.items():
        try:
            resolved_path = (root / path).resolve()
            if not resolved_path.is_relative_to(root.resolve()):
                raise InputError(f"{path} lies outside the directory that the dashboard was started in")
            if not resolved_path.exists() or resolved_path.read_bytes() != content:
                changed_contents[resolved_path] = content
        except InputError:
            raise
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"{path} cannot be saved: {getattr(error, 'strerror', error)}") from error
    file = (root / spec_path).resolve().relative_to(root.resolve()).as_posix()
    uploaded_names = draft.uploaded_names & set(attachments)
    return SavePlan(changed_contents, replace(draft, file=file, attachments=attachments, uploaded_names=uploaded_names))


def get_packed_name(draft: Draft) -> str:
    """Returns the file name for the result of `pack_draft`."""
    name = get_base_name(draft.file)
    return f"{Path(name).stem}.zip" if draft.attachments else name


def pack_draft(draft: Draft) -> bytes:
    """Returns the spec or, if it has attachments, a ZIP archive of it and them."""
    if not draft.attachments:
        return draft.text.encode()
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(get_base_name(draft.file), draft.text)
        for attachment_name, content in draft.attachments.items():
            archive.writestr(PureWindowsPath(attachment_name).as_posix(), content)
    return stream.getvalue()


def _decode_text(content: bytes, name: str) -> str:
    """Returns a spec's text with the line breaks that a browser's text area has."""
    if len(content) > MAX_SPEC_BYTES:
        raise InputError(f"{name} is too large for a spec: the limit is {MAX_SPEC_BYTES:,} bytes.")
    return "\n".join(decode_spec_text(content, name).splitlines()) + "\n"


def _has_text(name: str, root: Path, text: str) -> bool:
    try:
        return open_draft(name, root).text == text
    except InputError:
        return False


def _includes_file(text: str, name: str) -> bool:
    return any(line.lower().startswith("problem") and name in line.partition("#")[0] for line in text.splitlines())
