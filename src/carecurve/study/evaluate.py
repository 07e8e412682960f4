"""The execution of a study file."""

import gc
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from carecurve.api.result import Result
from carecurve.core.errors import ConvergenceError
from carecurve.core.files import (
    PathLike,
    compute_file_hash,
    validate_output_path,
    validate_writable_directory,
    write_text,
)
from carecurve.core.outputs import (
    INDEX_FILE_NAME,
    get_record_path,
    has_report_markup,
    validate_distinct_outputs,
    validate_replaceable,
)
from carecurve.core.progress import MAX_TIMEOUT_SECONDS, show_progress_bar
from carecurve.core.workers import start_parent_monitor
from carecurve.data.panel_output import validate_panel_output
from carecurve.numerics.interpreter import allow_interpretation
from carecurve.report.manuscript.export import validate_manuscript_path
from carecurve.report.views.registry import load_view_class
from carecurve.results.record import FrozenDict
from carecurve.results.schema import convert_to_json_types
from carecurve.study.evaluation import (
    MAIN_FILE_NAMES,
    Evaluation,
    load_previous_evaluation,
    validate_result_outputs,
    validate_same_study,
)
from carecurve.study.file import CLAIM_INPUT_OPTIONS, Step, add_study_context, read_study
from carecurve.study.sections import SECTION_TYPES

# The contexts that stay open for the lifetime of a worker process.
_WORKER_CONTEXTS = ExitStack()


@show_progress_bar("Evaluating the study")
def evaluate(
    path: PathLike,
    *,
    out: PathLike | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Run a study file, and write its report, tables, figures and saved results.

    Parameters
    ----------
    path : str or os.PathLike
        A TOML file, such as the one that ``carecurve demo`` writes.
    out : str or os.PathLike, optional
        The output directory. Default: the file's ``output``, or ``results`` beside the file.
    workers : int, optional
        The number of cores to use. Default: the file's ``workers``, or all.
    overwrite : bool, default False
        Replace another study's results, or files that CareCurve did not write.

    Returns
    -------
    Evaluation
        The result of each section, by title.

    Raises
    ------
    InputError
        If the file or its data are invalid, or the output directory is not writable.
    ConvergenceError
        If a primary model does not converge. A ``[compare]`` section is omitted instead.
    """
    study = read_study(path)
    study_file_hash = compute_file_hash(path)
    output_directory = study.output_directory if out is None else out
    validate_writable_directory(output_directory)
    steps = list(study.steps)
    if overwrite:
        steps = [
            replace(step, options=step.options | {"overwrite": True})
            if "out" in step.options
            else step
            for step in steps
        ]
    # The path is relative, so that it still identifies the study after its project is moved.
    study_id = os.path.relpath(Path(path).resolve(), Path(output_directory).resolve())
    record_path = get_record_path(Path(output_directory, INDEX_FILE_NAME))
    if previous := load_previous_evaluation(output_directory):
        if record_path.is_file():
            is_same_study = record_path.read_text(encoding="utf-8") == study_id
        else:
            is_same_study = previous.title == study.title
        validate_same_study(is_same_study or overwrite, output_directory)
    is_replaceable = overwrite or previous is not None
    _validate_outputs(path, steps, output_directory, is_replaceable)
    if not overwrite:
        validate_result_outputs(output_directory, list(map(_get_base_title, steps)), previous)
    manuscript_paths = [Path(output_directory, name) for name in study.manuscript_names]
    for manuscript_path in manuscript_paths:
        validate_manuscript_path(manuscript_path, overwrite)
    if workers:
        steps = [replace(step, options=step.options | {"workers": workers}) for step in steps]
    results, notes = _run_steps(steps)
    titles = sorted(results, key=lambda title: SECTION_TYPES[results[title].analysis].report_order)
    ordered_results = FrozenDict(
        {title: _add_study_file_hash(results[title], study_file_hash) for title in titles}
    )
    evaluation = Evaluation(study.title, (*study.description, *notes), ordered_results)
    evaluation._write_outputs(output_directory, study.show_small_counts, overwrite)
    write_text(record_path, study_id)
    for manuscript_path in manuscript_paths:
        evaluation.export_tables(
            manuscript_path, show_small_counts=study.show_small_counts, overwrite=overwrite
        )
    return evaluation


def _validate_outputs(
    study_path: PathLike, steps: Sequence[Step], output_directory: PathLike, is_replaceable: bool
) -> None:
    """Raise `InputError` if an output would replace an input, another output or a user's file."""
    main_paths = [Path(output_directory, name) for name in MAIN_FILE_NAMES]
    panel_steps = [step for step in steps if "out" in step.options]
    panel_paths = [step.options["out"] for step in panel_steps]
    validate_distinct_outputs([*main_paths, *panel_paths])
    input_paths = [study_path, *(step.data_path for step in steps if step.data_path)]
    for output_path in main_paths:
        validate_output_path(output_path, input_paths)
        validate_replaceable(output_path, has_report_markup, is_replaceable)
    for step in steps:
        input_paths += [step.options[key] for key in CLAIM_INPUT_OPTIONS if key in step.options]
        input_paths += step.options.get("claims", ())
    for step in panel_steps:
        overwrite = step.options.get("overwrite", False)
        validate_panel_output(step.options["out"], input_paths, step.analysis, overwrite)


def _get_base_title(step: Step) -> str:
    return step.title or load_view_class(step.analysis).title


def _run_steps(steps: Sequence[Step]) -> tuple[dict[str, Result], list[str]]:
    """Return the results by unique title, and a note for each step that was omitted."""
    results: dict[str, Result] = {}
    notes = []
    panel = None
    with allow_interpretation(), _submit_outcome_steps(steps) as futures:
        for index, step in enumerate(steps):
            base_title = _get_base_title(step)
            title = base_title
            number = len(results)
            while title in results:
                number += 1
                title = f"{base_title} ({number})"
            with add_study_context(title):
                try:
                    if index in futures:
                        results[title] = futures[index].result(MAX_TIMEOUT_SECONDS)
                    else:
                        results[title] = _run_step(step, panel)
                except ConvergenceError as error:
                    if not step.section_type.is_secondary:
                        raise
                    notes.append(f"{title} is omitted. {error}")
            if step.section_type.is_panel:
                panel = results[title]
    return results, notes


def _run_step(step: Step, panel: Result | None) -> Result:
    if step.section_type.data_source == "claims":
        return step.section_type.function(**step.options)
    return step.section_type.function(step.data_path or panel, **step.options)


def _add_study_file_hash(result: Result, study_file_hash: str) -> Result:
    provenance = result.provenance
    input_hashes = provenance.input_hashes | {"the study file": study_file_hash}
    provenance = provenance.model_copy(update={"input_hashes": input_hashes})
    return replace(result, settings={**result.settings, **convert_to_json_types(provenance)})


def _initialize_worker(parent_pid: int, *gc_thresholds: int) -> None:
    start_parent_monitor(parent_pid)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent terminates this process
    gc.set_threshold(*gc_thresholds)
    _WORKER_CONTEXTS.enter_context(allow_interpretation())


@contextmanager
def _submit_outcome_steps(steps: Sequence[Step]) -> Iterator[dict[int, Future[Result]]]:
    """Run the outcome steps in a second process, and yield their futures by index in `steps`.

    Numba compiles one kernel at a time in each process, so this nearly halves the duration of a
    first run that compiles both kinds of model. Nothing is submitted if there is one worker, or no
    cost model to fit meanwhile, because starting a process takes longer than a small analysis.
    """
    outcome_steps = {index: step for index, step in enumerate(steps) if step.analysis == "outcomes"}
    worker_count = min(step.options.get("workers") or os.cpu_count() or 1 for step in steps)
    has_cost_model = any(step.analysis in ("costs", "compare") for step in steps)
    if worker_count == 1 or not (outcome_steps and has_cost_model):
        yield {}
        return
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        1, initializer=_initialize_worker, initargs=(os.getpid(), *gc.get_threshold())
    )
    try:
        yield {index: pool.submit(_run_step, step, None) for index, step in outcome_steps.items()}
    finally:
        pool.shutdown(kill_workers=True)
