import struct
import zlib

import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.sparse
import tifffile
from PIL import Image, ImageOps
from scipy.io import savemat

from ksigma.errors import InputError
from ksigma.stimuli import Selection, read_array, read_colour, read_image, read_values

GREY = np.random.default_rng(0).integers(0, 256, (14, 20), np.uint8)
RGB = np.random.default_rng(1).integers(0, 256, (14, 20, 3), np.uint8)
DEEP = np.random.default_rng(2).integers(0, 65536, (14, 20, 3), np.uint16)
LUMA = np.array([0.2126, 0.7152, 0.0722])


def save_v73(path, **arrays):
    """What MATLAB writes: HDF5 behind a 512-byte header, with every array transposed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            kind = {"float64": "double"}.get(array.dtype.name, array.dtype.name)
            file.create_dataset(name, data=array.T).attrs["MATLAB_class"] = np.bytes_(kind)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def pillow(mode, **options):
    return lambda path: Image.fromarray(GREY).convert(mode).save(path, **options)


WIDE = GREY.astype(np.uint16) * 257
LOSSLESS = {
    "grey.png": pillow("L"),
    "palette.png": pillow("P"),
    "alpha.png": pillow("LA"),
    "rgb.PNG": pillow("RGB"),
    "rgba.png": pillow("RGBA"),
    "png-in-disguise.jpg": pillow("L", format="png"),
    "16.png": lambda path: path.write_bytes(imagecodecs.png_encode(WIDE)),
    "16-rgb.png": lambda path: path.write_bytes(imagecodecs.png_encode(np.dstack([WIDE] * 3))),
    "grey.bmp": pillow("L"),
    "rgb.bmp": pillow("RGB"),
    "8.pgm": pillow("L"),
    "16.pgm": lambda path: path.write_bytes(b"P5 20 14 65535\n" + WIDE.astype(">u2").tobytes()),
    "10.pgm": lambda p: p.write_bytes(
        b"P5 20 14 1020\n" + (4 * GREY.astype(int)).astype(">u2").tobytes()
    ),
    "text.pgm": lambda path: path.write_text("P2 20 14 255\n" + " ".join(map(str, GREY.flat))),
    "lossless.webp": pillow("RGB", lossless=True),
    "lzw.tif": pillow("L", compression="tiff_lzw"),
    "alpha.tif": pillow("LA"),
    "palette.tif": pillow("P"),
    "cmyk.tif": pillow("CMYK"),
    "16.tiff": lambda path: tifffile.imwrite(path, WIDE, byteorder=">"),
    "float.tif": lambda path: tifffile.imwrite(path, GREY / 255),
    "inverted.tif": lambda path: tifffile.imwrite(path, 255 - GREY, photometric="miniswhite"),
    "planes.tif": lambda path: tifffile.imwrite(
        path, np.stack([WIDE] * 3), photometric="rgb", planarconfig="separate"
    ),
    "bytes.npy": lambda path: np.save(path, GREY),
    "columns.npy": lambda path: np.save(path, np.asfortranarray(GREY / 255).astype(">f8")),
    "one.npz": lambda path: np.savez_compressed(path, picture=GREY, note="text", gain=2),
    "old.mat": lambda path: savemat(path, {"picture": GREY, "note": "text", "gain": 2}),
    "struct.mat": lambda path: savemat(path, {"trial": {"picture": GREY, "gain": 2}}),
    "new.mat": lambda path: save_v73(path, picture=np.dstack([GREY] * 3)),
}


@pytest.mark.parametrize("name", LOSSLESS)
def test_every_lossless_form_gives_the_same_bits(tmp_path, name):
    LOSSLESS[name](tmp_path / name)
    assert np.array_equal(read_image(tmp_path / name), GREY / 255)


@pytest.mark.parametrize("name", ["deep.png", "deep.tif"])
def test_colour_keeps_sixteen_bits(tmp_path, name):
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(DEEP))
    tifffile.imwrite(tmp_path / "deep.tif", DEEP)
    assert np.array_equal(read_colour(tmp_path / name), DEEP / 65535)
    assert read_image(tmp_path / name) == pytest.approx(DEEP @ LUMA / 65535, rel=1e-14)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg(tmp_path, photograph, mode):
    Image.fromarray(photograph).convert(mode).save(tmp_path / "a.jpg", quality=98)
    assert np.abs(read_image(tmp_path / "a.jpg") - photograph / 255).max() < 0.03


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_exif_rotation_is_applied_as_viewers_do(tmp_path, orientation, suffix):
    path, exif = tmp_path / f"a{suffix}", Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB).save(path, exif=exif)
    with Image.open(path) as image:
        assert np.array_equal(read_colour(path), np.asarray(ImageOps.exif_transpose(image)) / 255)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.tif", lambda path, stack: tifffile.imwrite(path, stack)),
        ("imagej.tif", lambda path, stack: tifffile.imwrite(path, stack, imagej=True)),
        ("a.npy", np.save),
        ("a.mat", lambda path, stack: savemat(path, {"IMAGES": np.moveaxis(stack, 0, -1)})),
    ],
)
def test_a_stack_needs_a_frame(tmp_path, name, save):
    stack = np.stack([np.roll(GREY, shift) for shift in range(5)])
    save(tmp_path / name, stack)
    assert np.array_equal(read_image(tmp_path / name, frame=3), stack[3] / 255)
    with pytest.raises(InputError, match="stack of 5"):
        read_image(tmp_path / name)
    with pytest.raises(InputError, match="no frame 5"):
        read_image(tmp_path / name, frame=5)


@pytest.mark.parametrize("imagej", [False, True])
def test_a_truncated_stack_does_not_pass_for_a_short_one(tmp_path, imagej):
    path = tmp_path / "a.tif"
    if imagej:
        tifffile.imwrite(path, np.stack([GREY] * 20), imagej=True)
    for _ in range(0 if imagej else 20):
        tifffile.imwrite(path, GREY, append=True)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"a\.tif"):
        read_image(path, frame=0)


def test_a_stack_taken_as_values_keeps_its_counts(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([WIDE] * 5))
    assert np.array_equal(read_values(tmp_path / "a.tif")[0], [WIDE] * 5)
    with pytest.raises(InputError, match="no column"):
        read_values(tmp_path / "a.tif", Selection(column="2"))


def test_an_array_that_cannot_be_read_is_not_passed_over_for_another(tmp_path):
    spikes, trial = scipy.sparse.eye_array(9).tocsc(), {"z": np.full(3, 1j)}
    savemat(tmp_path / "a.mat", {"spikes": spikes, "t": np.arange(9.0), "trial": trial})
    assert read_array(tmp_path / "a.mat", variable="t").tolist() == [list(range(9))]
    with pytest.raises(InputError, match=r"several arrays.*spikes"):
        read_array(tmp_path / "a.mat")
    with pytest.raises(InputError, match="sparse"):
        read_array(tmp_path / "a.mat", variable="spikes")


def test_linearizing_undoes_the_srgb_curve(tmp_path):
    Image.fromarray(np.uint8([[0, 10, 128, 255]])).save(tmp_path / "a.png")
    linear = read_image(tmp_path / "a.png", linearize=True)
    assert linear[0] == pytest.approx([0, 0.003035, 0.215861, 1], abs=1e-6)
    np.save(tmp_path / "a.npy", GREY.astype(float))
    with pytest.raises(InputError, match="not sRGB"):
        read_image(tmp_path / "a.npy", linearize=True)


@pytest.mark.parametrize("name", [*LOSSLESS, "photo.jpg"])
def test_a_truncated_file_is_named_and_never_half_read(tmp_path, name):
    path = tmp_path / name
    LOSSLESS.get(name, pillow("RGB", quality=100))(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        read_image(path)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("empty.png", lambda path: path.touch(), "is empty"),
        ("missing.png", lambda path: None, "No such file"),
        ("text.png", lambda path: path.write_text("hello"), "not in a format"),
        ("short.iml", lambda path: path.write_bytes(bytes(100)), "3,145,728"),
        ("nan.npy", lambda path: np.save(path, np.full((20, 20), np.nan)), "400 NaN"),
        ("complex.npy", lambda path: np.save(path, np.ones((20, 20), complex)), "real numbers"),
        ("complex.mat", lambda path: savemat(path, {"a": np.full((9, 9), 1j)}), "complex"),
        ("series.npy", lambda path: np.save(path, np.ones(20)), r"shape \(20,\)"),
        ("two.npz", lambda path: np.savez(path, a=GREY, b=RGB), r"a \(14×20\), b \(14×20×3\)"),
        ("deep.ppm", lambda path: path.write_bytes(b"P6 20 14 65535\n" + DEEP.tobytes()), "16-bit"),
    ],
)
def test_an_unusable_file_is_named_with_the_cause(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_image(tmp_path / name)


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    pillow("L")(tmp_path / "a.png")
    data = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    (tmp_path / "a.png").write_bytes(
        data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    )
    with pytest.raises(InputError, match="limit of 150,000,000"):
        read_image(tmp_path / "a.png")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was run",)


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_no_file_runs_code(tmp_path, name, save):
    save(tmp_path / name, np.array([Trap(), Trap()]))
    with pytest.raises(InputError, match=name):
        read_image(tmp_path / name)


def test_a_variable_can_be_named(tmp_path):
    arrays = {"first": GREY, "second": RGB.astype(float)}
    np.savez(tmp_path / "a.npz", **arrays)
    savemat(tmp_path / "old.mat", arrays)
    save_v73(tmp_path / "new.mat", **arrays)
    for name in ("a.npz", "old.mat", "new.mat"):
        second = read_array(tmp_path / name, variable="second")
        assert second.dtype == np.float64
        assert np.array_equal(second, RGB)
        with pytest.raises(InputError, match=r"no array 'third'.*first.*second"):
            read_array(tmp_path / name, variable="third")


def decode_png(path):
    """The PNG specification, byte by byte: the obvious twin of both decoders."""
    data, chunks = path.read_bytes()[8:], {}
    while data:
        length, kind = struct.unpack(">I4s", data[:8])
        chunks[kind], data = chunks.get(kind, b"") + data[8 : 8 + length], data[12 + length :]
    width, height, depth, colour = struct.unpack(">IIBB", chunks[b"IHDR"][:10])
    step = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[colour] * depth // 8
    coded = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, -1)
    plain = np.zeros((height + 1, (width + 1) * step), int)
    for y, x in np.ndindex(height, width * step):
        a, b, c = plain[y + 1, x], plain[y, x + step], plain[y, x]
        paeth = min((a, b, c), key=lambda v: abs(a + b - c - v))
        plain[y + 1, x + step] = (
            (0, a, b, (a + b) // 2, paeth)[coded[y, 0]] + int(coded[y, x + 1])
        ) % 256
    samples = plain[1:, step:].astype(np.uint8).view(f">u{depth // 8}").reshape(height, width, -1)
    if colour == 3:
        samples = np.frombuffer(chunks[b"PLTE"], np.uint8).reshape(-1, 3)[samples[..., 0]]
    opacity = samples[..., -1:] / (2**depth - 1) if colour & 4 else np.ones((height, width, 1))
    return samples[..., [0, 1, 2] if colour & 2 else [0, 0, 0]] / (2**depth - 1), opacity


def test_the_png_suite_reads_to_its_exact_values(reference_data):
    paths = sorted((reference_data / "formats").glob("*.png"))
    assert len(paths) == 7
    for path in paths:
        colour, opacity = decode_png(path)
        mean = (opacity * colour).sum(axis=(0, 1)) / opacity.sum()
        shown = opacity * colour + (1 - opacity) * mean
        assert np.asarray(read_colour(path)) == pytest.approx(shown, abs=1e-14)
        assert np.asarray(read_image(path)) == pytest.approx(shown @ LUMA, abs=1e-14)


def test_van_hateren_images_lose_only_their_padding(reference_data, tmp_path):
    for path in sorted((reference_data / "van_hateren").iterdir()):
        raw = np.array(struct.unpack(">1572864H", path.read_bytes())).reshape(1024, 1536)
        assert (
            np.ptp(raw[:, [0, 1, -2, -1]], axis=0).max()
            == 0
            < np.ptp(raw[:, [2, -3]], axis=0).min()
        )
        (tmp_path / f"{path.stem}.IMC").symlink_to(path)
        for name in (path, tmp_path / f"{path.stem}.IMC"):
            assert np.array_equal(read_image(name, linearize=True), raw[:, 2:-2] / 65535)


def test_a_real_matlab_file_reads_to_its_exact_values(reference_data):
    path = reference_data / "formats/testfile1.mat"
    expected = {
        "secondvar": np.array([[1.0, 2, 3, 4]]),
        "data.arr_two_three": np.array([[1.0, 2], [3, 4], [5, 6]]),
        "data.arr_float": np.float32([[1.1, 1.2, 0.3], [2, 3, 4]]),
        "data.arr_bool": np.array([[True, True, False]]),
        "data.struct_.test": np.array([[1.0, 2, 3, 4]]),
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(read_array(path, variable=name), values, strict=True)
    with pytest.raises(InputError, match=r"several arrays.*data\.arr_float \(2×3\)"):
        read_image(path)
    with pytest.raises(InputError, match="complex"):
        read_array(path, variable="data.complex_")
