"""Names and findings as text, for plots, the page and the terminal alike."""

from typing import Any

MEASURES = {
    "accuracy": "Accuracy",
    "nmi": "NMI",
    "ari": "ARI",
    "rand": "Rand",
    "purity": "Purity",
    "f_score": "F-score",
}
STRONG_LINK = 0.5  # tuned: the strength from which a covariate gets a caution
SIGNIFICANT = 0.05  # for survival, and for a covariate after the correction for their number
CONFOUNDED = 0.6  # tuned: Cramér's V between batch and cluster, after the correction
UNSTABLE = 0.6  # tuned: the mean Jaccard index below which a cluster gets one
MAX_LISTED = 8  # bounds the names in a sentence

Summary = dict[str, Any]


def printable(name: Any, limit: int | None = None) -> str:
    """Spell out control characters, and end a long name early, after a word if it has several."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(name))
    if limit is None or len(text) <= limit:
        return text
    words = text[:limit].rpartition(" ")[0]
    return (words if 2 * len(words) > limit else text[: limit - 1]) + "…"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def listed(items: list[Any], longest: int | None = 80) -> str:
    words = [printable(item, longest) for item in items[:MAX_LISTED]]
    if len(items) > MAX_LISTED:
        words.append(f"{len(items) - MAX_LISTED} more")
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def n_answers(summary: Summary) -> int:
    """How many samples the model was last taught."""
    lessons = [edit for edit in summary.get("edits", ()) if edit["action"] == "taught"]
    return int(lessons[-1]["n_answers"]) if lessons else 0


def lacks_structure(summary: Summary) -> bool:
    if n_answers(summary):  # the groups are then the user's
        return False
    return summary.get("has_structure") is False and summary["n_clusters"] > 1


def headline(summary: Summary) -> str:
    samples = counted(summary["n_samples"], "sample")
    if lacks_structure(summary):
        return f"No clear cluster structure in {samples}"
    return f"{counted(summary['n_clusters'], 'cluster')} in {samples}"


def how_many(summary: Summary) -> str:
    choice, edits = summary["k_choice"], summary["edits"]
    if count := n_answers(summary):
        return f"The clusters were learned from {counted(count, 'answer')}."
    if edits and edits[0]["n_before"] != summary["n_clusters"]:
        return f"The fit gave {counted(edits[0]['n_before'], 'cluster')}, which were then edited."
    if choice is None:
        return "The number of clusters was given, not chosen from the data."
    tried = f"{min(choice['candidates'])} to {max(choice['candidates'])}"
    runner_up = "" if choice["runner_up"] is None else f"; the runner-up is {choice['runner_up']}"
    sentence = f"The number of clusters was chosen from {tried}{runner_up}."
    if len(choice["levels"]) > 1:
        sentence += f" The data supports nested levels of {listed(choice['levels'])} clusters."
    return sentence


def resampled(summary: Summary) -> str:
    resampling = summary["resampling"]
    sentence = f"In refits on subsamples, {resampling['pac']:.0%} of the pairs are ambiguous (PAC)."
    if resampling["chosen_k"]:
        commonest = sorted(resampling["chosen_k"].items(), key=lambda item: -item[1])
        shares = [f"{k} ({share:.0%})" for k, share in commonest]
        sentence += f" The subsamples choose k = {listed(shares)}."
    return sentence


def findings(summary: Summary) -> list[str]:
    return unassigned(summary) + context(summary) + associations(summary)


def unassigned(summary: Summary) -> list[str]:
    if not (count := summary["n_unassigned"]):
        return []
    have = "has" if count == 1 else "have"
    return [f"{counted(count, 'sample')} {have} no cluster, and the label -1."]


def context(summary: Summary) -> list[str]:
    """What batches and neighbourhoods did to the fit."""
    found = []
    if batches := summary["batches"]:
        before, after = (f"{batches[when] or 0:.2f}" for when in ("before", "after"))
        link = f"The link between the {batches['n_batches']} batches and the clusters (Cramér's V)"
        if batches["correction"] == "none":
            found.append(f"{link} is {after}.")
        else:
            found.append(f"{link} is {before} without correction and {after} with it.")
    if (smoothing := summary["smoothing"]) and smoothing["n_steps"]:
        weights = [f"{name} ({weight:.2f})" for name, weight in smoothing["weights"].items()]
        found.append(
            f"Features were averaged over {counted(smoothing['n_steps'], 'step')} of a random "
            f"walk, with the weights: {listed(weights)}."
        )
    return found


def p_text(p_value: float | None) -> str:
    if p_value is None or p_value != p_value:
        return "p is undefined"
    return f"p = {p_value:.2g}" if p_value else "p < 1e-300"


def associations(summary: Summary) -> list[str]:
    """Links to survival, and those to covariates that are too weak to explain the clusters."""
    found = survival_findings(summary["survival"]) if summary["survival"] else []
    if linked := [row for row in _linked(summary) if row["strength"] < STRONG_LINK]:
        found.append(f"The clusters are associated with {_with_strengths(linked)}.")
    return found


def survival_findings(survival: Summary) -> list[str]:
    if survival["test"] is None:
        found = ["Survival could not be compared: no two clusters were at risk at an event."]
    else:
        differs = survival["p_value"] < SIGNIFICANT
        verdict = "Survival differs" if differs else "There is no evidence that survival differs"
        test = f"{survival['test']} {p_text(survival['p_value'])}"
        if survival["asymptotic_p_value"] != survival["p_value"]:
            approximate = p_text(survival["asymptotic_p_value"])
            test += f"; a cluster is too small to rely on the asymptotic {approximate}"
        found = [f"{verdict} between the clusters ({test})."]
    n_samples, n_events = (sum(row[n] for row in survival["clusters"]) for n in ("size", "events"))
    found.append(
        f"Time: {printable(survival['time'], 200)}. Event: {printable(survival['event'], 200)}. "
        f"{counted(n_samples, 'sample')} with {counted(n_events, 'event')} analysed; "
        f"{survival['n_left_out']:,} left out for lack of a usable time or event."
    )
    if adjusted := survival["adjusted"]:
        found.append(_adjusted_finding(adjusted))
    return found


def _adjusted_finding(adjusted: Summary) -> str:
    samples = (
        f"{counted(adjusted['n_samples'], 'sample')}, {counted(adjusted['n_events'], 'event')}"
    )
    if not adjusted["has_enough_events"]:
        verdict = "the clusters cannot be tested: there are under five events for each coefficient"
    elif adjusted["p_value"] is None:
        verdict = "the clusters cannot be tested: they do not vary beyond these covariates"
    else:
        differs = adjusted["p_value"] < SIGNIFICANT
        verdict = "survival differs" if differs else "there is no evidence that survival differs"
        verdict += f" between the clusters (likelihood-ratio {p_text(adjusted['p_value'])})"
    return f"Adjusted for {listed(adjusted['covariates'])} ({samples}), {verdict}."


def _linked(summary: Summary) -> list[Summary]:
    """The covariates that the clusters follow by more than chance. Survival is told apart."""
    return [
        row
        for row in summary["covariates"] or ()
        if row["test"] and not row["is_survival"] and row["p_adjusted"] < SIGNIFICANT
    ]


def _with_strengths(rows: list[Summary]) -> str:
    return listed(
        [
            f"{printable(row['covariate'], 40)} (strength {row['strength']:.2f}, "
            f"adjusted {p_text(row['p_adjusted'])})"
            for row in rows
        ],
        longest=None,
    )


def cautions(summary: Summary) -> list[str]:
    """What a reader should know before relying on the clusters."""
    found = []
    if lacks_structure(summary):
        found.append(
            "The data is no more clustered than one group or a gradient would be. "
            f"The {summary['n_clusters']} clusters are one way "
            "to split it, and are not evidence of distinct groups."
        )
    if followed := [row for row in _linked(summary) if row["strength"] >= STRONG_LINK]:
        found.append(
            f"The clusters strongly follow {_with_strengths(followed)}. That is a finding if it is "
            "what you study. If it is a nuisance, the clusters may show little else."
        )
    if suspects := summary["suspects"]:
        doubts = [
            "{id} ({answer}, but like {suggestion})".format(
                **{key: printable(text, 40) for key, text in row.items()}
            )
            for row in suspects
        ]
        found.append(f"These answers were kept, but look wrong: {listed(doubts, longest=None)}.")
    if summary["scores"] and (count := n_answers(summary)):
        found.append(f"The scores include the {counted(count, 'sample')} whose names were given.")
    found += map(printable, summary["cautions"])
    if summary["batches"] and (summary["batches"]["after"] or 0) >= CONFOUNDED:
        found.append(
            "Batch and cluster are too confounded to separate. The clusters may be real groups "
            "that the batches hold unevenly, or what is left of the batch effect."
        )
    unstable = [
        row.get("name", row["cluster"])
        for row in summary["clusters"]
        if row.get("stability") is not None and row["stability"] < UNSTABLE
    ]
    if unstable:
        noun = "cluster" if len(unstable) == 1 else "clusters"
        found.append(f"Resampling does not bring back {noun} {listed(unstable)} reliably.")
    chosen_k = (summary["resampling"] or {}).get("chosen_k")
    if chosen_k and not summary["edits"] and chosen_k.get(str(summary["n_clusters"]), 0) < 0.5:
        found.append("Most subsamples choose another number of clusters.")
    if summary["search"] and summary["search"]["used_labels"]:
        found.append("The parameters were tuned on the known labels, so the scores are optimistic.")
    return found
