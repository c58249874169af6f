"""Makes an installed gloam stand alone: bundle.py PREFIX ENVIRONMENT.

The libraries that it takes from the conda environment go into lib/gloam, and their licences into share/licenses/gloam.
"""

import fcntl
import hashlib
import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

LOADED_ON_DEMAND = "libonnxruntime.so"
# The one is entered by name. The other unwinds exceptions, which a process can do with only one.
SHARED_SYMBOLS = (LOADED_ON_DEMAND, "libgcc_s.so.1")
COMPILED_IN = ("cli11", "cpp-httplib", "nlohmann_json", "vulkan-memory-allocator")
NOTICE = """gloam comes with these libraries, as conda-forge built them. Each has its licence in the folder of its name,
and its source at its project's site. Their files and symbols were renamed, by ship/bundle.py in gloam's source.
To use other builds of them, build gloam against those.

The program also holds the weights of Silero VAD and of Resemblyzer, whose licences are in silero_vad and resemblyzer.

"""


@dataclass
class Package:
    name: str
    version: str
    licence: str
    files: set[Path]
    unpacked: Path  # In the package manager's cache.

    def licence_files(self) -> list[Path]:
        own = [file for file in self.files if "share/licenses" in str(file)]
        return sorted(file for file in [*own, *(self.unpacked / "info/licenses").rglob("*")] if file.is_file())


def output_of(*command: object, given: str = "") -> str:
    return subprocess.check_output([str(word) for word in command], input=given, text=True)


def read_packages(environment: Path) -> list[Package]:
    records = [json.loads(path.read_bytes()) for path in sorted(environment.glob("conda-meta/*.json"))]
    return [
        Package(
            record["name"],
            record["version"],
            record.get("license", ""),
            {environment / file for file in record["files"]},
            Path(record["extracted_package_dir"]),
        )
        for record in records
    ]


def needed_libraries(programs: list[Path], environment: Path) -> dict[str, Path]:
    """By the names that they are asked for. What the environment lacks is the C library, which every system has."""
    found = re.findall(r"^\s*(\S+) => (/.*) \(0x", output_of("ldd", *programs), re.MULTILINE)
    return {name: Path(path).resolve() for name, path in found if Path(path).resolve().is_relative_to(environment)}


def private_name(name: str) -> str:
    """A process holds one library of each name, and one that embeds gloam may have its own OpenSSL or libstdc++."""
    return name if name == LOADED_ON_DEMAND else name.replace(".so", "-gloam.so", 1)


def private_symbols(libraries: dict[str, Path], environment: Path) -> str:
    """patchelf's list of old and new names. A symbol goes to the first library that has it, the host's first."""
    own, shared = set(), set()
    for name, path in libraries.items():
        for line in output_of(environment / "bin/nm", "--dynamic", "--portability", path).splitlines():
            symbol, kind = line.split()[:2]
            symbol, _, version = symbol.partition("@")
            if kind == "A" or version.startswith("GLIBC_") or (kind not in "Uwv" and name in SHARED_SYMBOLS):
                shared.add(symbol)
            elif kind not in "Uwv":
                own.add(symbol)
    return "".join(f"{symbol} {symbol}.gloam\n" for symbol in sorted(own - shared))


def relink(file: Path, search_path: str, libraries: dict[str, Path], symbols: str, environment: Path) -> None:
    output_of(environment / "bin/strip", "--strip-debug", file)
    output_of("patchelf", "--rename-dynamic-symbols", "/dev/stdin", file, given=symbols)
    needed = [name for name in output_of("patchelf", "--print-needed", file).split() if name in libraries]
    output_of("patchelf", "--set-rpath", search_path, file)
    if needed:
        output_of(
            "patchelf", *(word for name in needed for word in ("--replace-needed", name, private_name(name))), file
        )
    # Libraries look for their settings and plug-ins where they were installed. Elsewhere, anyone might own that path.
    place = bytes(environment)
    file.write_bytes(file.read_bytes().replace(place, b"/dev/null".ljust(len(place), b"/")))


def relinked(libraries: dict[str, Path], symbols: str, environment: Path) -> Path:
    """A folder of the libraries under their private names. It takes a minute to make, so the environment keeps it."""
    recipe = Path(__file__).read_bytes() + f"{sorted(libraries.items())}{symbols}".encode()
    folder = environment / "relinked" / hashlib.sha256(recipe).hexdigest()
    folder.parent.mkdir(exist_ok=True)
    with (folder.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.exists():
            return folder
        for stale in folder.parent.glob("*/"):
            shutil.rmtree(stale)
        draft = folder.with_name("draft")
        draft.mkdir()
        for name, source in libraries.items():
            copy = shutil.copyfile(source, draft / private_name(name))
            relink(copy, "$ORIGIN", libraries, symbols, environment)
            output_of("patchelf", "--set-soname", copy.name, copy)
        return draft.rename(folder)


def copy_licences(package: Package, packages: list[Package], folder: Path) -> str:
    """Returns its line of the notice. Of several packages from one source, only one may hold the licence."""
    siblings = [each for each in packages if (each.version, each.licence) == (package.version, package.licence)]
    files = next(filter(None, (each.licence_files() for each in [package, *siblings])), [])
    if not files or not package.unpacked.is_dir():
        sys.exit(f"the package cache no longer has the licence of {package.name}; remove .env/build, and try again")
    for file in files:
        target = folder / package.name / str(file).split("/licenses/", 1)[1]
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    home = json.loads((package.unpacked / "info/about.json").read_bytes()).get("home", "")
    return f"{package.name} {package.version}: {package.licence}. {home}\n"


def bundle(prefix: Path, environment: Path) -> None:
    own = {prefix / "bin/gloam": "$ORIGIN/../lib/gloam", (prefix / "lib/libgloam.so").resolve(): "$ORIGIN/gloam"}
    on_demand = (environment / "lib" / LOADED_ON_DEMAND).resolve()
    libraries = needed_libraries([*own, on_demand], environment) | {LOADED_ON_DEMAND: on_demand}
    symbols = private_symbols(libraries, environment)
    for file, search_path in own.items():
        relink(file, search_path, libraries, symbols, environment)
    shutil.copytree(relinked(libraries, symbols, environment), prefix / "lib/gloam")

    packages, sources = read_packages(environment), set(libraries.values())
    used = [package for package in packages if package.name in COMPILED_IN or package.files & sources]
    licences = prefix / "share/licenses/gloam"
    lines = [copy_licences(package, packages, licences) for package in used]
    (licences / "NOTICE").write_text(NOTICE + "".join(lines), encoding="utf-8")


if __name__ == "__main__":
    bundle(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
