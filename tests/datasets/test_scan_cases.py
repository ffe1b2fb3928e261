import shutil

import imagecodecs
import numpy as np
import pandas as pd
import pydicom
import pytest
import tifffile
from PIL import Image
from plans import create_plan
from support import DATA

from stegolab.errors import InputError
from stegolab.features.store import load_features
from stegolab.media.scans import read_scan
from stegolab.pipeline.runner import run_task

CASES = DATA / "cases"
DEEP_SLICE, SHALLOW_SLICE = (np.asarray(Image.open(CASES / name)) for name in ("slice.png", "slice.tif"))


def make_native_covers(scan_path, directory):
    (directory / "scans/patient").mkdir(parents=True)
    shutil.copy(scan_path, directory / "scans/patient")
    scans = {"training": {"source": str(directory / "scans"), "patients": "folder"}, "test": {"source": None}}
    plan = create_plan(directory, medical={"scans": scans | {"size": 96, "modalities": ["MR"]}})
    (job,) = plan.find_jobs(manifest_path := directory / "results/medical/manifest.csv")
    run_task(plan.create_task(job), threads=1, checkpoint_directory=directory / "checkpoints")
    assert pd.read_csv(manifest_path)["status"].tolist() == ["used"]
    return load_features(directory / "results/medical/covers")["native"]


def assert_range_mapped(native, values, minimum, maximum):
    expected = ((values.astype(float) - minimum) * 255 / (maximum - minimum)).clip(0)
    np.testing.assert_allclose(native, expected[:, 16:112], atol=0.51)


def test_ingest_scans_with_high_bit_15_uses_upper_bits(tmp_path):
    cells = np.frombuffer(pydicom.dcmread(CASES / "high_bit.dcm").PixelData, "<u2").reshape(96, 128)
    (native,) = make_native_covers(CASES / "high_bit.dcm", tmp_path)
    assert_range_mapped(native, cells >> 4, 0, 4095)


def test_ingest_scans_with_uncounted_frames_uses_all(tmp_path):
    assert len(make_native_covers(CASES / "excess_frames.dcm", tmp_path)) == 3


def test_ingest_scans_with_pixel_padding_maps_range_of_other_pixels(tmp_path):
    (native,) = make_native_covers(CASES / "pixel_padding.dcm", tmp_path)
    assert_range_mapped(native, pydicom.dcmread(CASES / "pixel_padding.dcm").pixel_array, 154, 1477)


def test_ingest_scans_with_inverted_rescaled_scan_and_unsigned_padding_vr_maps_padding_to_0(tmp_path):
    dataset = pydicom.dcmread(CASES / "pixel_padding.dcm")
    values = dataset.pixel_array
    dataset.update({"PhotometricInterpretation": "MONOCHROME1", "RescaleSlope": 2, "RescaleIntercept": -1024})
    dataset.add_new("PixelPaddingValue", "US", 65536 - 2000)
    dataset.save_as(tmp_path / "scan.dcm")
    (native,) = make_native_covers(tmp_path / "scan.dcm", tmp_path)
    assert_range_mapped(native, np.where(values == -2000, -1477, -values), -1477, -154)


@pytest.mark.parametrize("name", ["slice.png", "slice.tif"])
def test_ingest_scans_with_picture_case_maps_its_range(tmp_path, name):
    values = np.asarray(Image.open(CASES / name))
    assert_range_mapped(make_native_covers(CASES / name, tmp_path)[0], values, values.min(), values.max())


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize("values", [DEEP_SLICE, SHALLOW_SLICE], ids=["16-bit", "8-bit"])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_read_scan_with_grey_picture_returns_stored_values(tmp_path, suffix, values, channel_count):
    imagecodecs.imwrite(tmp_path / f"slice.{suffix}", np.dstack([values] * channel_count).squeeze())
    np.testing.assert_array_equal(list(read_scan(tmp_path / f"slice.{suffix}").slices), [values])


def test_read_scan_with_tiff_stack_returns_every_page(tmp_path):
    pages = np.stack([DEEP_SLICE, DEEP_SLICE[::-1]])
    tifffile.imwrite(tmp_path / "stack.tif", pages, byteorder=">", photometric="minisblack")
    np.testing.assert_array_equal(list(read_scan(tmp_path / "stack.tif").slices), pages)


@pytest.mark.parametrize(("name", "length", "cause"), [("idot.png", None, "colour"), ("slice.png", 900, "truncated")])
def test_read_scan_with_unusable_picture_raises_without_its_name(tmp_path, name, length, cause):
    (tmp_path / "Doe.png").write_bytes((CASES / name).read_bytes()[:length])
    with pytest.raises(InputError, match=cause) as error:
        list(read_scan(tmp_path / "Doe.png").slices)
    assert "Doe" not in str(error.value)
