"""Clinical tables as the portals write them give the one right reading, or a list of choices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import viewfuse as vf
from viewfuse.explanation.endpoints import choose_outcome

RNG = np.random.default_rng(0)
TIME, DEAD = RNG.integers(1, 3000, 200).astype(float), RNG.random(200) < 0.3
OTHER_TIME, OTHER = (TIME * RNG.random(200)).round(), RNG.random(200) < 0.5
VITAL = np.where(DEAD, "Dead", "Alive")
TO_DEATH = np.where(DEAD, TIME, np.nan)
TO_CONTACT = np.where(DEAD, np.where(OTHER, OTHER_TIME, np.nan), TIME)  # stale for some who died
BYSTANDERS = {
    "days_to_birth": -20000 - TIME,
    "year_of_death": np.where(DEAD, 2000 + TIME % 15, np.nan),
    "age_at_last_follow_up": TIME % 50,
    "cause_of_death": np.where(DEAD, np.where(OTHER, "Cancer", "Other"), None),
    "smoking_years": OTHER_TIME,
    "smoking_status": OTHER,
    "IDH_status": OTHER,
    "tumor_status": np.where(OTHER, "WITH TUMOR", "TUMOR FREE"),
    "new_tumor_event_dx_days_to": np.where(OTHER, OTHER_TIME, np.nan),
}
CDR = {"vital_status": VITAL, "last_contact_days_to": TO_CONTACT, "death_days_to": TO_DEATH}
CDR |= {"OS": DEAD * 1, "OS.time": TIME}


def blanked(values, word):
    return [word if value != value else f"{value:g}" for value in values]


def read(columns, *names):
    return choose_outcome(pd.DataFrame(BYSTANDERS | columns), "clinic.csv", names)


def assert_is_overall_survival(outcome):
    assert_array_equal(outcome.events, DEAD)
    assert_allclose(outcome.times / outcome.times.max(), TIME / TIME.max())


@pytest.mark.parametrize(
    "columns",
    [
        {"days_to_death": TO_DEATH, "vital_status": VITAL, "days_to_last_follow_up": TO_CONTACT},
        {
            "demographic.days_to_death": blanked(TO_DEATH, "'--"),
            "demographic.vital_status": VITAL,
            "diagnoses.days_to_last_follow_up": blanked(TO_CONTACT, "[Not Available]"),
        },
        {
            "patient.days_to_last_known_alive": np.where(OTHER, TO_CONTACT, 0),
            "patient.days_to_last_followup": np.where(OTHER, np.nan, TO_CONTACT),
            "patient.days_to_death": TO_DEATH,
            "patient.vital_status": DEAD * 1,
        },
        CDR,
        {"_OS": TIME, "_OS_IND": DEAD * 1, "_TIME_TO_EVENT": TIME, "_EVENT": DEAD * 1},
        {"DAYS_LAST_FOLLOWUP": TO_CONTACT, "OS_MONTHS": TIME / 30, "OS_STATUS": VITAL},
        {"OS_DAYS": TIME, "OS_MONTHS": TIME / 30, "OS_STATUS": DEAD},
        {"Overall Survival (Months)": TIME, "Overall Survival Status": VITAL},
        {"DFS_MONTHS": TIME, "DFS_STATUS": np.where(DEAD, "Recurred/Progressed", "DiseaseFree")},
        {"Progress Free Survival (Months)": TIME, "Progression Free Status": DEAD},
        {"time_to_relapse": TIME, "relapse": np.where(DEAD, "Y", "N")},
        {"time": TIME, "alive": ~DEAD},
        {"time": TIME, "Survived": np.where(DEAD, "no", "yes")},
        {"time": TIME, "alive": VITAL},
        {"time": TIME, "censored": 1 - DEAD, "status": DEAD},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_a_table_with_one_reading_is_read_in_any_order_of_columns(columns):
    assert_is_overall_survival(read(columns))
    assert_is_overall_survival(read(dict(reversed(columns.items()))))


def test_several_endpoints_are_listed_and_each_can_be_chosen():
    columns = {"PFI": OTHER * 1, "PFI.time": OTHER_TIME} | CDR
    with pytest.raises(vf.InputError, match=r"more than one.*'PFI.time,PFI', 'OS.time,OS'"):
        read(columns)
    assert_is_overall_survival(read(columns, "OS"))
    assert_is_overall_survival(read(columns, "death_days_to", "last_contact_days_to", "OS"))
    assert_array_equal(read(columns, "pfi").times, OTHER_TIME)
    with pytest.raises(vf.InputError, match="has no endpoint 'DSS'"):
        read(columns, "DSS")


def test_readings_of_one_endpoint_that_disagree_are_a_choice():
    with pytest.raises(vf.InputError, match="more than one"):
        read({"time": TIME, "status": DEAD, "event": OTHER})


@pytest.mark.parametrize("name", ["censored", "CNSR", "overall_survival", "event_free"])
@pytest.mark.parametrize("names_columns", [False, True])
def test_a_column_whose_1_may_mean_either_needs_its_value(name, names_columns):
    time = "EFS_time" if name == "event_free" else "time"
    columns = {time: TIME, name: 1 - DEAD}
    with pytest.raises(vf.InputError, match=f"'{time},{name}=0' or '{time},{name}=1'"):
        read(columns, *list(columns) * names_columns)
    assert_is_overall_survival(read(columns, time, f"{name}=0"))


def test_other_codes_need_their_value():
    columns = {"time": TIME, "status": DEAD + 1}
    with pytest.raises(vf.InputError, match="time,status=VALUE"):
        read(columns)
    with pytest.raises(vf.InputError, match="never '3'"):
        read(columns, "time", "status=3")
    assert read(columns, "time", "status=2").event_source == "status = 2"


@pytest.mark.parametrize("time", [TO_DEATH, np.nan_to_num(TO_DEATH), TO_CONTACT])
def test_a_time_whose_absence_follows_the_event_is_refused_by_every_route(time):
    columns = {"os_days": time, "vital_status": VITAL}
    for names in (), list(columns):
        with pytest.raises(vf.InputError, match="would bias"):
            read(columns, *names)
    with pytest.raises(vf.InputError, match="would bias"):
        vf.survival(OTHER, time, DEAD)
    assert vf.association(OTHER, columns).p_value.isna().all()


def test_times_that_are_absent_at_random_or_before_the_start_are_counted():
    time = np.where(OTHER, np.nan, TIME)
    assert vf.survival(TIME > 1000, time, DEAD).n_left_out == OTHER.sum()
    time = np.where(np.arange(200) == DEAD.argmin(), -7, TIME)
    assert read({"time": time, "event": DEAD}).is_complete.sum() == 199


def test_the_name_of_a_series_does_not_turn_its_values():
    alive = pd.Series(~DEAD, name="alive")
    assert vf.survival(OTHER, TIME, ~alive).table.events.sum() == DEAD.sum()


def test_other_columns_stay_covariates():
    found = vf.association(OTHER, BYSTANDERS | CDR)
    assert set(found.covariate) == {*BYSTANDERS, "OS.time and OS"}
    course = {"day": TIME % 4, "status": np.where(DEAD, "treated", "control")}
    assert vf.association(OTHER, course).p_value.notna().tolist() == [True, True]
