"""Files of a repository on the Hugging Face hub, all from one commit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ipu_target.errors import IpuError, UsageError

_NAME = re.compile(r"hf:([^/@]+/[^/@]+)(?:@(refs/[^/]+/[^/]+|[^/]+))?(?:/([^@]+)(?:@(.+))?)?")


@dataclass
class Repository:
    """The hub's first answer names the commit of `revision`. Later files come from that commit, and so need no
    request once they are in the cache."""

    name: str
    revision: str | None = None
    commit: str | None = None
    offline: bool = False
    """Whether a file was missed because the hub could not be asked for it."""
    refusal: str | None = None
    """Why the hub withheld the last file that it did not serve, if it did not say that there is none."""
    _found: dict[str, Path | None] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"hf:{self.name}@{self.revision}" if self.revision else f"hf:{self.name}"

    def find(self, file: str) -> Path | None:
        """The file's copy in the cache, fetched if need be. None if there is no such file to be had."""
        if file not in self._found:
            self._found[file] = self._download(file)
        return self._found[file]

    def fetch(self, file: str) -> Path:
        if (path := self.find(file)) is None:
            raise self.missing([file], f"the repository has no file '{file}'")
        return path

    def missing(self, files: Sequence[str], cause: str) -> IpuError:
        """The error for files that `find` missed. `cause` applies if the hub said that they do not exist."""
        if self.offline:
            cause = f"the hub cannot be reached, and {' or '.join(files)} is not in the cache"
            return IpuError(f"{self}: {cause}; check the network, and that HF_HUB_OFFLINE is not set")
        return IpuError(f"{self}: {self.refusal or cause}")

    def files(self) -> list[str]:
        """What the repository holds, for advice in a message. It is empty if the hub does not say."""
        from huggingface_hub import list_repo_files

        try:
            return [] if self.offline else list_repo_files(self.name, revision=self.commit or self.revision)
        except Exception:  # The hub's client passes on the errors of whichever HTTP library it uses.
            return []

    def _download(self, file: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download

        try:
            path = Path(hf_hub_download(self.name, file, revision=self.commit or self.revision))
        except errors.LocalEntryNotFoundError as error:
            if _status(error.__cause__):
                self.refusal = self._cause(file, error.__cause__)
            else:
                self.offline = True
            return None
        except errors.EntryNotFoundError as error:
            headers = getattr(getattr(error, "response", None), "headers", {})
            self.commit, self.refusal = self.commit or headers.get("x-repo-commit"), None
            return None
        except Exception as error:  # As above.
            raise IpuError(f"{self}: {self._cause(file, error)}") from None
        snapshot = path.parents[len(PurePosixPath(file).parts) - 1]
        if snapshot.parent.name == "snapshots":
            self.commit = snapshot.name
        return path

    def _cause(self, file: str, error: BaseException | None) -> str:
        from huggingface_hub import errors

        match error:
            case errors.GatedRepoError():
                return "the repository is gated; ask for access on its page, then run 'hf auth login' or set HF_TOKEN"
            case errors.RepositoryNotFoundError():
                return "no such repository was found; check the spelling, or run 'hf auth login' if it is private"
            case errors.RevisionNotFoundError():
                return f"the repository has no revision '{self.revision}'; give a branch, a tag or a commit after '@'"
        if (status := _status(error)) == 404:
            return f"the hub has no such repository, revision or file as {file} (status 404); check the spelling"
        if status:
            advice = "try again later" if status == 429 or status >= 500 else "check the name and your access"
            return f"the hub answered the request for {file} with status {status}; {advice}"
        return f"cannot fetch {file}: {str(error).strip().partition(chr(10))[0]}"


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def parse_name(source: str) -> tuple[Repository, str | None]:
    """The repository and any path of `hf:OWNER/NAME[@REVISION][/PATH]`. The revision may also come last."""
    if (match := _NAME.fullmatch(source)) is None or (match[2] and match[4]):
        raise UsageError(f"expected hf:OWNER/NAME, with an optional @REVISION and /PATH, got {source}")
    return Repository(match[1], match[2] or match[4]), match[3]


def cache_folders(path: Path) -> list[Path]:
    """The folders that hold the contents of files, if `path` is in a snapshot of the hub's cache.

    A snapshot's files are links to the blobs of their repository, which may be links to blobs that repositories share.
    """
    snapshots = [folder for folder in path.parents if folder.name == "snapshots"]
    repositories = [folder.parent for folder in snapshots if folder.parent.name.startswith("models--")]
    return [folder / "blobs" for repository in repositories[:1] for folder in (repository, repository.parent)]
