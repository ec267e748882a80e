"""The contour model, its baselines and its ablations on the last 100 BSDS500 training images.

`scores` gives ODS, OIS and AP, and the table of threshold rules. `ablations` removes one part
at a time, refits the weights on the first 100 images, and gives the paired change in ODS.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import reference_data
from tune_contours import HELD_OUT, TUNING, fit_weights, photographs, worth

from ksigma.analysis.boundaries.scores import BoundaryScores, match_boundaries
from ksigma.circuits.frontends.contour_edges import EdgeCells, Planes, edge_response, thin_edges
from ksigma.circuits.frontends.contours import ContourModel, find_contours
from ksigma.studies.boundaries.run import BoundarySettings, run_boundaries

SCALE_CUES = ("sharp", "blurred", "luminance_corner", "colour_corner", "region", "wide_region")
SURROUND_CUES = ("parallel_surround", "crossed_surround", "busier_flank", "quieter_flank")
ABLATIONS = {
    "colour": ({"edges": {"colour": 0}}, ()),
    "texture": ({"edges": {"texture": 0}}, ("texture", "grain", "wide_grain")),
    "several scales": ({"edges": {"scales": [(2, 2.6)]}}, SCALE_CUES),
    "surround normalization": (
        {"edges": {"surround": 0, "semisaturation": 0.035}},
        (*SURROUND_CUES, "image_sigma"),
    ),
    "facilitation": ({"reach": 0.01}, ("length",)),
}


def scores():
    root = reference_data() / "bsds500"
    with tempfile.TemporaryDirectory() as scratch:
        images = Path(scratch, "images")
        images.mkdir()
        for path in sorted((root / "images/train").glob("*.jpg"))[HELD_OUT]:
            (images / path.name).symlink_to(path)
        for detector in ("contour", "canny", "energy"):
            settings = BoundarySettings(
                images=images, truth=root / "groundTruth/train", detector=detector, pictured=0
            )
            run = run_boundaries(settings, out=Path(scratch, detector))
            print(f"\n{detector}:", {name: round(x, 4) for name, x in run.summary.items()})
            print(run.to_dataframe("rules").round(4).to_string(index=False))
            logs = np.log(run.to_dataframe()[["best_threshold", "sigma", "l2_empirical"]])
            print("correlation with the best threshold, in logs:", logs.corr().iloc[0].to_dict())


def score(detect, thresholds):
    pairs = ((detect(image), truth) for image, truth in photographs(HELD_OUT))
    return BoundaryScores.of([match_boundaries(*pair, thresholds=thresholds) for pair in pairs])


def score_model(model):
    return score(lambda image: find_contours(image, model).response, np.arange(0.16, 0.5, 0.02))


def edges_alone(image):
    return edge_response(Planes.of(image, EdgeCells().colour), EdgeCells())


def thinned_edges(image):
    units = thin_edges(*edges_alone(image))
    return units.draw(units.response)


def show(name, part, whole):
    thresholds, best = part.total.thresholds, part.total.best.threshold
    assert thresholds[0] < best < thresholds[-1], f"{name}: the sweep misses the best threshold"
    low, high = np.percentile(part.resample_ods() - whole.resample_ods(), [2.5, 97.5])
    print(f"{name}: ODS {part.ods:.3f}, {part.ods - whole.ods:+.3f} [{low:+.3f}, {high:+.3f}]")
    sys.stdout.flush()


def ablations():
    whole = score_model(ContourModel())
    show("whole model", whole, whole)
    examples = [(image, worth(truth)) for image, truth in photographs(TUNING)]
    for name, (changes, cues) in ABLATIONS.items():
        refitted = fit_weights(ContourModel(**changes), examples, without=cues)
        show(f"without {name}", score_model(refitted), whole)
    levels = np.geomspace(1.2, 3.6, 14)
    show("edge cells alone", score(thinned_edges, levels), whole)
    show("the same, not thinned", score(lambda image: edges_alone(image)[0], levels), whole)


if __name__ == "__main__":
    for job in sys.argv[1:] or ("scores", "ablations"):
        {"scores": scores, "ablations": ablations}[job]()
