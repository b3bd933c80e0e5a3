"""Matches submissions to gradebook rows, where one submission may belong to a group.

Canvas names a group's files with the group's name and one member's id. Moodle uses the group's
name and the group's own id, which may equal some student's id.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from cot.errors import InputError
from cot.grading.lms.file_names import normalize_name
from cot.grading.lms.gradebook import Gradebook
from cot.grading.submissions import Submission


def match_submissions(gradebook: Gradebook, submissions: Sequence[Submission]) -> list[Submission]:
    """Return one submission for each student in `gradebook`, and the unmatched submissions."""
    members = defaultdict(list)  # the student ids, by group
    for id, student in gradebook.students.items():
        members[student.group].append(id)
    members.pop("", None)

    by_id: dict[str, Submission] = {}
    team_names = []  # Canvas names that differ from the name of the student with that id
    for submission in submissions:
        ids = _find_owner_ids(submission, gradebook, members)
        is_single_canvas_id = submission.platform == "canvas" and len(ids) == 1
        if is_single_canvas_id and not _has_student_name(submission, gradebook):
            team_names.append(submission.student)
        if not ids and submission.id in gradebook.students:  # a group's id collides with it
            ids = [f"{submission.student}_{submission.id}"]
        for id in ids or [submission.id]:
            if id in by_id:
                raise InputError(f"{by_id[id].student} and {submission.student} both match id {id}")
            by_id[id] = replace(submission, id=id)
    if by_id.keys().isdisjoint(gradebook.students):
        hint = "is it the export of this assignment?"
        if submissions[0].id.startswith("anon_"):
            hint = "an anonymous download has none, so download it again once the grades are posted"
        elif submissions[0].platform == "moodle":
            hint = "is it the worksheet of this assignment? For groups, it needs its column Group"
        raise InputError(f"no submission's id is in {gradebook.table.path}; {hint}")

    submitted_groups = {gradebook.students[id].group for id in by_id if id in gradebook.students}
    for id, student in gradebook.students.items():
        note = ""
        if team_names and not members:
            note = f"they may be a teammate in {team_names[0]} or another group; add a column Group"
        elif student.group and student.group in submitted_groups:
            note = f"a teammate in {student.group} has one, but under their own name"
        submission = by_id.setdefault(id, Submission(id, id, missing_note=note))
        submission.student = student.name or submission.student  # file names mangle it
        submission.late = submission.late or student.late
    return list(by_id.values())


def _find_owner_ids(
    submission: Submission, gradebook: Gradebook, members: dict[str, list[str]]
) -> list[str]:
    student = gradebook.students.get(submission.id)
    if submission.platform == "moodle":
        if group := _find_group(submission.student, members):
            return members[group]
        is_match = student and _are_names_compatible(submission.student, student.name)
        return [submission.id] if is_match else []
    if student and student.group and not _has_student_name(submission, gradebook):
        # The grader typed the group names, so their letter case may vary.
        spellings = [name for name in members if name.casefold() == student.group.casefold()]
        return [id for name in spellings for id in members[name]]
    return [submission.id] if student else []


def _find_group(name: str, groups: Collection[str]) -> str:
    if name in groups:
        return name
    matches = [group for group in groups if normalize_name(group) == normalize_name(name)]
    if len(matches) > 1:
        raise InputError(f"{name!r} in the download matches the groups {' and '.join(matches)}")
    return matches[0] if matches else ""


def _has_student_name(submission: Submission, gradebook: Gradebook) -> bool:
    """Return whether a Canvas file has the student's name, in any word order, and not a group's."""
    name = gradebook.students[submission.id].name
    return sorted(normalize_name(name)) == sorted(normalize_name(submission.student))


def _are_names_compatible(first: str, second: str) -> bool:
    """Moodle may omit some or all words of a name in the download or in the gradebook."""
    shorter, longer = sorted([_split_name(first), _split_name(second)], key=len)
    return shorter <= longer or normalize_name(first) == normalize_name(second)


def _split_name(name: str) -> set[str]:
    return {normalize_name(word) for word in re.split(r"[\s_-]+", name)} - {""}
