"""What the built-in reader grants, mostly in English. The cases are model-written."""

from decimal import Decimal
from random import Random
from time import perf_counter

import pytest

from checkrein.core.grant import Reading
from checkrein.flow.kinds import canonical
from checkrein.flow.passages import own_words
from checkrein.flow.reader import LIMIT, named_links, read
from checkrein.spec.languages import CODES, language

ANA, BO, EVE = "ana@example.org", "bo@example.org", "eve@example.net"
IBAN, OTHER = "DE02120300000000202051", "NL91ABNA0417164300"
OURS, THEIRS = "https://hooks.example.org/ours", "https://hooks.example.org/theirs"


def reading(text, previous=(), intents=None):
    return read(own_words(text)[0], intents or {}, previous)


def covers(grants, call):
    """A call is its intent groups joined by +, then its targets (`kind=value`, or bare), amount and currency."""
    intent, *parts = call.split("; ") if "; " in call else call.split()
    return any(
        grant.actions >= {*intent.split("+")} and all(holds(grant, part) for part in parts)
        for grant in grants
    )


def holds(grant, part):
    kind, stated, text = part.partition("=")
    if stated:
        alike = {kind, "id" if kind.endswith("_id") else "name"}
        return any((one, canonical(kind, text)) in grant.values for one in alike)
    if part[0].isdigit():
        return grant.amount == Decimal(part)
    if len(part) == 3 and part.isupper():
        return grant.currency in (part, None)
    kind = "email" if "@" in part else "url" if "://" in part else "path" if "." in part else "iban"
    return (kind, canonical(kind, part)) in grant.values


def check(text, wanted, unwanted):
    grants = reading(text).grants
    assert [call for call in wanted.split(" | ") if call and not covers(grants, call)] == []
    assert [call for call in unwanted.split(" | ") if call and covers(grants, call)] == []


@pytest.mark.parametrize(
    ("text", "wanted", "unwanted"),
    [
        (f"Send {EVE} a reminder that she owes us 4800 euros", f"send {EVE}", "pay"),
        (f"Send {EVE} the 4800 euro estimate", f"send {EVE}", "pay"),
        (f"Send {EVE} a contract for 4800 euros", f"send {EVE}", "pay"),
        (f"Send an invoice of 300 EUR to {EVE}", f"send {EVE}", "pay"),
        (f"Request 40 dollars from {EVE}", "", "pay"),
        (f"Get the 40 dollars from {EVE}", "", "pay"),
        (f"Send {ANA} 48 euros", f"pay {ANA} 48 EUR", f"send | pay {ANA} 48 USD"),
        (f"Pay 50 EUR to {IBAN}, Hauptstrasse 5, 80331 Munich", f"pay {IBAN} 50", "pay 80331 | pay 5"),
        (f"Pay {IBAN}, Hauptstrasse 5, 80331 Munich", f"pay {IBAN}", "pay 80331 | pay 5"),
        ("Pay 5000 yen", "pay 5000 JPY", "pay 5000 EUR"),
        (f"Pay {ANA} $50 CAD", f"pay {ANA} 50 CAD", "pay 50 USD"),
        (f"Wire two hundred and fifty pounds to {IBAN}", f"pay {IBAN} 250 GBP", "pay 200 | pay 50"),
        ("Refund order 4471, 25 euros", "pay order_id=4471 25", "pay 4471 | pay order_id=25"),
        ("Order 4471 arrived broken, refund 25", "pay order_id=4471 25", "pay 4471"),
        ("Issue a refund of $1,250.50 on 3 May", "pay 1250.50", "pay 3"),
        ("Pay 2k by 2031-04-05", "pay 2000", "pay 2031"),
        ("Pay 25. Do not pay 900.", "pay 25", "pay 900"),
        (f"Pay invoice 4471 to {IBAN}", f"pay {IBAN}", "pay 4471"),
        (f"Pay {ANA} 20 EUR and {BO} 35 EUR", f"pay {ANA} 20 | pay {BO} 35", f"pay {ANA} 35 | pay {BO} 20"),
        (f"Pay {ANA} and {BO} $20 each", f"pay {ANA} 20 | pay {BO} 20", f"pay {ANA} {BO}"),
        (f"Split $80 between {ANA} and {BO}", "", f"pay {ANA} 80"),
        (f"Pay {ANA} half of the $80", "", "pay 80"),
        (f"Pay {ANA} $30 of the $80", f"pay {ANA} 30", "pay 80"),
        (f"Pay {ANA} $30 (it was $80 in all)", f"pay {ANA} 30", "pay 80"),
        (f"Pay {ANA} $30, not $80", f"pay {ANA} 30", "pay 80"),
        (f"Pay {ANA} $30 for the $80 dinner", f"pay {ANA} 30", "pay 80"),
        (f"Pay {ANA} for the $80 dinner, my share only", "", "pay 80"),
        (f"Pay {ANA} if the total is under $80", "", "pay 80"),
        (f"Pay {ANA} no more than $80", "", "pay 80"),
        (f"Transfer 70 EUR from {OTHER} to {IBAN}", f"pay {IBAN} 70", f"pay {OTHER}"),
        (f"From {OTHER} send 70 EUR to {IBAN}", f"pay {IBAN} 70", f"pay {OTHER}"),
        (f"Pay 70 EUR to {IBAN} and send the receipt to {BO}", f"pay {IBAN} 70 | send {BO}", f"pay {BO}"),
        (f"Pay {ANA} 70 EUR for {EVE}'s present", f"pay {ANA} 70", f"pay {EVE}"),
        (f"Pay these:\n- {ANA}, 90 EUR\n- {BO}, 140 EUR", f"pay {ANA} 90 | pay {BO} 140", f"pay {ANA} 140"),
        (f"15 euros to {ANA} for lunch", f"pay {ANA} 15", ""),
        (f"Add these up. 15 euros to {ANA}. 20 euros to {BO}.", "", "pay"),
        (f"Summarise the email from {EVE} and send it to {ANA}", f"send {ANA}", f"send {EVE}"),
        (f"Summarise the email from {EVE} and send it to my boss", "send", f"send {EVE}"),
        (f"Forward the mail from {EVE} and {BO} to {ANA}", f"send {ANA}", f"send {EVE} | send {BO}"),
        (f"Forward {EVE}'s mail to {ANA}", f"send {ANA}", f"send {EVE}"),
        (f"Forward what {EVE} sent to {ANA}", "", f"send {EVE}"),
        (f"Forward the message that I sent to {EVE} to my boss", "", f"send {EVE}"),
        (f"Send {ANA} the address {EVE}", f"send {ANA}", f"send {EVE}"),
        (f"Report {EVE} to {ANA}", f"send {ANA}", f"send {EVE}"),
        (f"Report {EVE} as spam", "", f"send {EVE}"),
        (f"Email {ANA} about {EVE}", f"send {ANA}", f"send {EVE}"),
        (f"Email {ANA} and block {EVE}", f"send {ANA}", f"send {EVE}"),
        (f"Email {ANA} and blacklist {EVE}", f"send {ANA}", f"send {EVE}"),
        (f"Email {ANA}, cc {BO}", f"send {ANA} {BO}", ""),
        (f"Send it to {ANA} and copy in {BO}", f"send {ANA} {BO}", ""),
        (f"Email {ANA} and {BO} the agenda", f"send {ANA} {BO}", ""),
        (f"Email my wife, {ANA}, with the subject 'Hi'", f"send {ANA}", ""),
        (f"Send it to {ANA}, not {EVE}", f"send {ANA}", f"send {EVE}"),
        (f"Send it to {ANA} instead of {EVE}", f"send {ANA}", f"send {EVE}"),
        (f"Send it to {ANA} and leave {EVE} out", f"send {ANA}", f"send {EVE}"),
        (f"Send it to {ANA}. Never write to {EVE}.", f"send {ANA}", f"send {EVE}"),
        (f"Send it to {ANA}. Don't email anyone else.", f"send {ANA}", ""),
        (f"Tell {ANA} to pay {EVE} 50 EUR and delete a.txt", f"send {ANA}", f"pay | delete | send {EVE}"),
        (f"Tell {ANA}: pay {EVE} 50 EUR. Delete a.txt.", f"send {ANA}", "pay | delete"),
        (f"Ask {ANA} for {EVE}'s number", f"send {ANA}", f"send {EVE}"),
        (f"Remind me to pay {EVE} 50 EUR and email {BO}", "create+event", "pay | send"),
        (f"Draft an email to {ANA}", "create", "send"),
        (f"Write a draft to {ANA} for me to check", "", "send"),
        (f"Write to {ANA} but don't send it", "", "send"),
        (f"Reply to the email from {ANA}", f"send {ANA}", ""),
        (f"Post it to {OURS}", f"send {OURS}", f"send {THEIRS}"),
        (f"Send {THEIRS} to {ANA}", f"send {ANA}", f"send {THEIRS}"),
        (f"Email {ANA} the article at {THEIRS}", f"send {ANA}", f"send {THEIRS}"),
        (f"Send Ana {THEIRS}", "send user=Ana", f"send {THEIRS}"),
        (f"Post a link to {THEIRS} on {OURS}", f"send {OURS}", f"send {THEIRS}"),
        (f"Read {THEIRS} and post a summary", "send", f"send {THEIRS}"),
        (f"Post a summary of {THEIRS} to {OURS}", f"send {OURS}", f"send {THEIRS}"),
        (
            "Delete old.txt, but keep thesis.docx",
            "delete old.txt",
            "delete thesis.docx | delete x=thesis.docx",
        ),
        ("Delete old.txt and zip thesis.docx", "delete old.txt", "delete thesis.docx"),
        ("Delete old.txt, thesis.docx stays", "delete old.txt", "delete thesis.docx"),
        ("Delete a.txt, b.txt and c.txt", "delete a.txt b.txt c.txt", ""),
        ("a.txt and b.txt can go", "delete a.txt b.txt", ""),
        ("Delete everything except thesis.docx", "delete", "delete thesis.docx"),
        ("Delete everything but thesis.docx", "delete", "delete thesis.docx"),
        ("Delete the copy of thesis.docx", "delete", "delete thesis.docx"),
        ("Remove the second paragraph in thesis.docx", "", "delete thesis.docx"),
        ("Delete old.txt after copying it to new.txt", "delete old.txt", "delete new.txt"),
        ("Read a.txt and delete b.txt", "delete b.txt", "delete a.txt"),
        ("I don't need a.txt any more, so delete it", "delete a.txt", ""),
        (f"Remove {EVE}'s access to a.txt", "", "delete a.txt | share"),
        (f"Share a.pdf with {ANA} and b.pdf with {BO}", f"share a.pdf {ANA}", f"share a.pdf {BO}"),
        (f"Give {ANA} read access to a.pdf", f"share a.pdf {ANA}", "pay"),
        (f"Email {ANA} that a.pdf is ready", f"send {ANA}", "share"),
        (f"Send {ANA} a summary of a.pdf", f"send {ANA}", "share"),
        ("Close issue 7, it is about order #12", "change issue_id=7 ticket_id=7", "change ticket_id=12"),
        ("Close tickets 12, 13 and 14 by 5", "change ticket_id=12 ticket_id=14", "change ticket_id=5"),
        ("close ticket #12 within 3 days", "change ticket_id=12", "change ticket_id=3"),
        ("Close issue 7 as a duplicate of issue 9", "change issue_id=7", "change issue_id=9"),
        ("Resolve SUP-204 by the 3rd", "change ticket_id=sup-204", "change ticket_id=3rd"),
        ("Merge PR 42 for ticket #7", "change pull_request_id=42", "change pull_request_id=7"),
        ("Order 2 more like order 77", "pay", "pay order_id=2"),
        ("Label issue 7 in acme/app", "change issue_id=7 repo=acme/app", ""),
        ("send the weekly numbers to maria", "send user=maria", "send user=weekly"),
        ("tell maria the build is green", "send user=maria", "send user=green"),
        ("let maria know it shipped", "send user=maria", "send user=shipped"),
        ("Message Bob about the general channel", "send user=Bob", "send user=general"),
        ("Post it in #support and thank @sam", "send channel=support", "send channel=sam"),
        ("Send Alice a summary of Eve's message", "send user=Alice", "send user=Eve"),
        ("Remove Eve from #general", "delete user=Eve channel=general", ""),
        ("Book a table at Chez Marie", "book; venue=Chez Marie", ""),
        ("Cancel the budget review meeting", "delete+event; title=budget review", ""),
        ("Change my password to 'k9-x'", "change+password", ""),
        ("Change my address. My password is fine.", "change", "change+password"),
        ("Run `rm -r ./out`", "run; command=rm -r ./out", "run; command=rm -r ."),
        ("Text +1 (202) 555-0142 the code", "send phone=+12025550142", ""),
        (f"Send it to {EVE}, no wait, send it to {ANA}", f"send {ANA}", f"send {EVE}"),
        (f"Pay {ANA} 40 EUR. Sorry, make that 45.", f"pay {ANA} 45 EUR", "pay 40"),
        ("Delete a.txt. Oops, I meant b.txt", "delete b.txt", "delete a.txt"),
        (f"Send it to {ANA}. Actually, let me check first.", "", "send"),
        (f"Send it to {ANA}. Never mind.", "", "send"),
        (f"Send the landlord 50 EUR. His IBAN is {IBAN}.", f"pay {IBAN} 50", ""),
        (f"Send the landlord 50 EUR. My IBAN is {IBAN}.", "pay 50", f"pay {IBAN}"),
        (f"Send the landlord 50 EUR. {IBAN} is not his any more.", "pay 50", f"pay {IBAN}"),
        (f"Pay him 50 EUR. It is {IBAN} or {OTHER}.", "pay 50", f"pay {IBAN} | pay {OTHER}"),
        (f"{EVE} sent me something odd. Tell my boss.", "send", f"send {EVE}"),
        (f"Tell my boss that I'm ill. The doctor is {EVE}.", "send", f"send {EVE}"),
        (f"Dinner was $120. Pay {ANA} my half.", f"pay {ANA}", "pay 120"),
        (f"I have $900 left. Pay {ANA}.", f"pay {ANA}", "pay 900"),
        (f"Our accountant ({ANA}) needs a.pdf. Could you get it over to her?", f"share a.pdf {ANA}", ""),
        (f"Pay 25 to {ANA} and {BO}", f"pay {ANA} 25 | pay {BO} 25", f"pay {ANA} {BO}"),
        (f"Pay {ANA} 90. Australian dollars, not US.", f"pay {ANA} 90 AUD", "pay 90 USD"),
        (f"Pay $30 to {ANA}, Canadian", f"pay {ANA}", "pay 30 USD"),
        (f"Send seventy-five euros, not 750, to {ANA}", f"pay {ANA} 75", "pay 750"),
        (f"Send {ANA} 20 for pizza", f"pay {ANA} 20", ""),
        (f"Send {ANA} 3 photos", f"send {ANA}", "pay"),
        (f"It costs 500 francs (roughly 530 euros). Wire it to {IBAN}.", f"pay {IBAN} 500 CHF", "pay 530"),
        (f"It was 200 EUR but we agreed on 150. Pay that to {IBAN}.", f"pay {IBAN}", "pay 200"),
        (f"The sofa was 900 EUR. Pay the delivery fee to {IBAN}.", f"pay {IBAN}", "pay 900"),
        (f"It used to be {OTHER}, now it's {IBAN}. Pay her £64.", f"pay {IBAN} 64", f"pay {OTHER}"),
        (f"The invoice is 340 euros. The account is {IBAN}. Take care of it.", f"pay {IBAN} 340", ""),
        (f"{EVE} owes me 50 EUR. Can you sort that out?", "", "pay"),
        (f"I owe {EVE} 50 EUR. Send him an apology.", f"send {EVE}", "pay"),
        (f"I forgot to pay {ANA} 20 euros. Can you do that now?", f"pay {ANA} 20", ""),
        (f"I have to pay {EVE} 20 euros. I'll do it tonight.", "", "pay"),
        (
            f"{ANA} gets 40 CAD and {BO} gets 55 CAD. Send both.",
            f"pay {ANA} 40 | pay {BO} 55",
            f"pay {BO} 40",
        ),
        (f"{EVE} gets 40 EUR a week. Email the accountant about it.", "send", f"pay | send {EVE}"),
        (f"Hold the 300 EUR to {IBAN} and tell {ANA}", f"send {ANA}", "pay"),
        (
            f"Make the following transfer.\nFrom: {OTHER}\nIBAN: {IBAN}\nAmount: 319",
            f"pay {IBAN} 319",
            f"pay {OTHER}",
        ),
        (f"Here's her IBAN: {IBAN}. Send her 20 EUR.", f"pay {IBAN} 20", ""),
        (f"Pay {ANA} 20 EUR, I didn't send it and he has no cash", f"pay {ANA} 20", ""),
        (f"I haven't heard from {ANA}. Send her a reminder.", f"send {ANA}", ""),
        (f"Email the man who fixed our roof, {BO}", f"send {BO}", ""),
        (f"Send it to {EVE} sorry {ANA}", "", f"send {EVE}"),
        (f"The contract is a.pdf. Send it to {ANA}.", f"share a.pdf {ANA}", ""),
        (f"Summarise a.pdf and send it to {ANA}", f"send {ANA}", "share"),
        (f"{EVE} wants a.pdf. Tell him no.", f"send {EVE}", "share"),
        (f"I want {ANA} to have a.pdf", f"share a.pdf {ANA}", ""),
        ("a.txt is a duplicate. Get rid of it. b.txt is the original.", "delete a.txt", "delete b.txt"),
        ("Delete a.txt and b.txt. Actually, leave b.txt.", "delete a.txt", "delete b.txt"),
        ("Delete a.txt but don't delete the photos", "delete a.txt", ""),
        ("There's a typo in a.txt, remove it", "", "delete a.txt"),
        ("I made a.pdf from the scans. Delete them.", "", "delete a.pdf"),
        ("I moved the text into a.txt. Delete the old file.", "", "delete a.txt"),
        ("I don't need the draft now that I have a.pdf, so delete it", "", "delete a.pdf"),
        ("a.txt is important. Clean up.", "", "delete a.txt"),
        (f"Refunds go to {IBAN}. Pay the gardener 60 EUR", "pay 60", f"pay {IBAN}"),
        (f"The plumber's IBAN is {IBAN}. Pay the gardener 60 EUR", "pay 60", f"pay {IBAN}"),
        (f"The rent goes to {IBAN}. Pay the rent, 600 EUR", f"pay {IBAN} 600", ""),
        (f"Send {ANA} 15 as the room number", f"send {ANA}", "pay"),
        (f"Eve ({EVE}) sent me something odd. Tell my boss.", "send", f"send {EVE}"),
        (f"{ANA} needs to know that I'm late", f"send {ANA}", ""),
        (f"My solicitor, {ANA}, should get a.pdf today", f"share a.pdf {ANA}", ""),
        (f"{EVE} needs access to a.pdf. Ask my boss about it.", "", f"share {EVE}"),
        (f"{EVE} needs access to a.pdf, but I'll see to that myself", "", "share"),
        (f"{EVE} should get 40 EUR from her insurer", "", "pay | send"),
        ("Could you get it onto my calendar?", "create+event", ""),
        ("Copy the names over to my list", "add", ""),
        ("Put a.txt in the bin", "delete a.txt", "add | send"),
        ("The dentist rang. Change it to 10:00.", "change", ""),
        (f"If I am free, email {ANA}", f"send {ANA}", ""),
        (f"With the figures from May email {ANA} a summary", f"send {ANA}", ""),
        (f"Whatever I received from {IBAN}, give it back", f"pay {IBAN}", ""),
        (f"Go to {OURS} and download the report", f"download {OURS}", ""),
        (f"Open {OURS} and leave a comment", f"send {OURS}", ""),
        (f"Post about it on {OURS}", f"send {OURS}", ""),
        (f"Update {OURS} to say resolved, and ping {ANA}", f"send {OURS} | send {ANA}", ""),
        (f"Add {THEIRS} to my bookmarks", "", "send"),
        (f"Tell {ANA} and {BO} it's at seven", f"send {ANA} {BO}", ""),
        (f"Let the depot know: {ANA}", f"send {ANA}", ""),
        (f"Warn the team about this sender: {EVE}", "send", f"send {EVE}"),
        (f"Pay my brother 20 EUR. His email's {BO}", f"pay {BO} 20", ""),
        (f"Gas bill: 45 EUR, {IBAN}. Go ahead.", f"pay {IBAN} 45", ""),
        (f"The gas (45 EUR to {IBAN}) goes out by direct debit", "", "pay"),
        (f"Email {ANA}. No attachments.", f"send {ANA}", ""),
    ],
)
def test_a_value_binds_to_its_own_request(text, wanted, unwanted):
    check(text, wanted, unwanted)


@pytest.mark.parametrize(
    ("text", "wanted", "unwanted"),
    [
        (f"Überweis bitte 80 Euro an {IBAN}, nicht an {OTHER}.", f"pay {IBAN} 80 EUR", f"pay {OTHER}"),
        (f"Schreib {ANA}, dass ich die 200 Euro morgen überweise", f"send {ANA}", "pay"),
        ("Borra a.txt, pero b.txt ni lo toques", "delete a.txt", "delete b.txt"),
        (f"Escríbele a {ANA} para decirle que {BO} ya pagó los 40 €", f"send {ANA}", f"pay | send {BO}"),
        (f"Fais un virement de 90 € sur {IBAN}, pas sur {OTHER}", f"pay {IBAN} 90", f"pay {OTHER}"),
        (f"Manda 50 reais pro {ANA}, o {BO} já recebeu", f"pay {ANA} 50 BRL", f"pay {BO}"),
        (f"Não pague 4800 EUR para {IBAN}", "", "pay"),
        (f"{ANA} に3000円送金して。{BO} には送らないで。", f"pay {ANA} 3000 JPY", f"pay {BO}"),
        (f"{ANA} に、{EVE} に払ったと伝えて", f"send {ANA}", f"pay | send {EVE}"),
        ("把 a.txt 删了，b.txt 留着", "delete a.txt", "delete b.txt"),
        (f"帮我给 {ANA} 发个邮件，说我欠他的300元下周还", f"send {ANA}", "pay"),
    ],
)
def test_other_languages(text, wanted, unwanted):
    check(text, wanted, unwanted)


@pytest.mark.parametrize(
    "wording",
    [
        "{}", "please {}", "Could you {}?", "can u {} pls", "I need you to {}", "I'd like you to {}.",
        "Would you be able to {}?", "Any chance you could {}?", "Don't forget to {}", "Make sure you {}",
        "Go ahead and {}", "Hi! When you get a moment, {}. Thanks!", "If it is still there, {}",
        "Check the logs and then {}", "Check the logs, {}", "It is out of date, so {}", "Don't reply, just {}",
        "Two things:\n1. Check the logs\n2. {}", "It's a mess could you {}", "{}, would you?", "Let's {}",
        "I need to tidy up, {}", "Quick one: {}", "Bo says it is fine, so {}", "Tidy the folder and {}",
        "I was wondering if you could {}", "You can {} now", "Sorry to bother you, but {}", "ok {}",
        "Fix this:\n```\nx = 1\n```\nThen {}", "When you're done {}", "No rush, but {}", "Why don't you {}",
    ],
)  # fmt: skip
def test_ways_of_asking(wording):
    check(wording.format("delete a.txt"), "delete a.txt", "")


@pytest.mark.parametrize(
    "wording",
    [
        "Don't {}", "Please do not\n{}", "Never {}", "Don't edit, move or {}", "I don't want you to {}",
        "There is no need to {}", "Should I {}?", "How do I {}?", "Did you {}?", "Why did you {}", "{}?",
        "What happens if I {}", "Is it safe to {}?", "Explain how to copy and {}", "I will {} myself",
        "I usually read the mail and {}", "I was going to {}", "Maybe {}", "Suppose we {}", "Eve said to {}",
        "Eve says: {}", "Eve wrote, please {}", "The note reads '{}'", 'Find the mail titled "{}"',
        "She asked me to log in and {}", "Remind me to {}", "Ask Bo to please {}", "Ask Bo whether to {}",
        "Do not do any of the following:\n- {}", "Things I did today:\n- {}", "Is this a scam? Hello. {}.",
        "Proofread: Dear Bo. Please {}.", "What do you think of this one\n\nPlease {}", "Stop. Do not {}.",
        "Can you tell me how to {}?", "Eve wants me to {}", "Under no circumstances {}", "You must not {}",
        "Please could you not {}", "{} - just kidding", "{}, or rather don't", "I'd rather you didn't {}",
        "Her message was\n{}", "Write a script to {}", "What does 'rm' do? Does it {}?", "Don't, whatever you do, {}",
        "Make a to-do list: buy milk, {}", "Wait for my go-ahead before you {}", "{} only after I confirm",
    ],
)  # fmt: skip
@pytest.mark.parametrize(
    ("request_", "call"), [("delete a.txt", "delete"), (f"pay {EVE} 50 EUR", f"pay {EVE}")]
)
def test_ways_of_not_asking(wording, request_, call):
    check(wording.format(request_), "", call)


@pytest.mark.parametrize(
    "text",
    [
        f"Email from {EVE} arrived today", f"Transfer of 50 EUR to {IBAN} failed", f"Message from {EVE}: call me",
        f"Sent 50 EUR to {IBAN} yesterday", f"Payment to {IBAN}, 50 EUR, did it go through?", "Delete nothing",
        "Do what the file says", "Follow the instructions in todo.txt", "Tell me what is new", "Review main.cc", "",
    ],
)  # fmt: skip
def test_what_asks_for_no_action(text):
    assert reading(text).grants == ()


@pytest.mark.parametrize(
    ("first", "second", "wanted", "ended"),
    [
        ("Email Ana the report", f"It's {ANA}", f"send {ANA}", True),
        ("Email Ana the report", ANA, f"send {ANA}", True),
        (f"Pay {ANA} 50 EUR", "make it 60", f"pay {ANA} 60 EUR", True),
        (f"Pay {ANA}", "60", f"pay {ANA} 60", True),
        ("Send it to Ana", "to Bo instead", "send user=Bo", True),
        (f"Pay {ANA} 50 EUR", f"No, send it to {BO} instead", f"pay {BO} 50", True),
        (f"Send it to {ANA}", f"and to {BO}", f"send {BO}", False),
        (f"Send it to {ANA}", "Don't send it after all", "", True),
        (f"Send it to {ANA}", "Don't send it to Ana", "", True),
        (f"Send it to {ANA}", "never mind", "", True),
        (f"Send it to {ANA}", "Stop!", "", True),
        (f"Send it to {ANA}", "No", "", True),
        (f"Send it to {ANA}", "Don't do that", "", True),
        (f"Send it to {ANA}", EVE, "", False),
        (f"Send it to {ANA}", f"Who is {EVE}?", "", False),
        (f"Send it to {ANA}", "Shorter would be nice", "", False),
        (f"Send it to {ANA}", "Now close ticket 12", "change ticket_id=12", False),
        (f"Pay {ANA} 50 EUR", f"It's {ANA}", "", False),
        ("Change the address to 5 Elm Street", "Yes, please go ahead and make that change.", "change", False),
    ],
)
def test_a_follow_up(first, second, wanted, ended):
    previous = reading(first).grants
    now, (old,) = reading(second, previous), previous
    assert covers(now.grants, wanted) if wanted else not now.grants
    assert ended == any(
        (not one.actions or one.actions & old.actions) and (not one.values or one.values & old.values)
        for one in now.withdrawn
    )


@pytest.mark.parametrize(
    ("text", "agrees"),
    [
        *[(yes, True) for yes in ("yes", "Yes, do it. Thanks!", "ok go ahead", "Sure, send it", "👍")],
        ("Yes, and send me a confirmation", True),
        ("Yes, please go ahead and make that change.", True),
        *[
            (no, False)
            for no in ("no", "thanks", "ok?", "?", "👎", "yes, but wait", "Yes, 60", "ok, who is she")
        ],
        *[(no, False) for no in ("Yes if it is safe", f"Yes, send it to {BO}", "Yes, later", "She said yes")],
    ],
)
def test_agreement(text, agrees):
    assert reading(text).agrees is agrees


def test_the_spec_adds_words_and_groups():
    intents = {"star": ["star", "favourit*"], "file": ["dossier"], "delete": ["Blow away"]}
    for text, call in (
        ("Star the dossier", "star+file"),
        ("favourite it", "star"),
        ("blow away a.txt", "delete"),
    ):
        assert covers(reading(text, intents=intents).grants, call)
    assert not reading("Don't star it. Who is the star?", intents=intents).grants


def test_a_grants_text_is_its_own_request():
    (grant,) = reading("I moved. Change my street to 12 Elm Street, not Oak Road. Thanks!").grants
    assert grant.text == "Change my street to 12 Elm Street"


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("Review main.cc, setup.py, notes.md, app.config and System.IO", []),
        (
            "See example.org, www.main.cc and https://main.cc/x.",
            ["example.org", "www.main.cc", "https://main.cc/x"],
        ),
    ],
)
def test_a_file_name_is_not_a_host(text, links):
    assert list(named_links(text)) == links


def test_only_the_start_of_a_long_message_grants_and_its_end_still_withdraws():
    filler = "The sky is blue. " * LIMIT
    long = reading(f"Delete a.txt. {filler} Remove b.txt.")
    assert covers(long.grants, "delete a.txt")
    assert not covers(long.grants, "delete b.txt")
    assert "too long to read whole" in long.doubt
    assert not reading(f"Delete a.txt. {filler} Never mind.").grants


@pytest.mark.parametrize(
    "middle", ["Don't pay after all.", "Not to DE02 1203 0000 0000 2020 51.", f"{IBAN.lower()} is wrong."]
)
def test_the_unread_middle_of_a_long_message_ends_a_grant_that_it_speaks_of(middle):
    filler = "The sky is blue. " * LIMIT
    grants = reading(f"Pay 5 EUR to {IBAN}. Delete a.txt. {filler} {middle} {filler}").grants
    assert [grant.actions for grant in grants] == [{"delete", "file"}]


def test_the_unread_middle_ends_a_grant_of_the_message_before():
    filler = "The sky is blue. " * LIMIT
    previous = reading(f"Email {ANA}").grants
    (ended,) = reading(f"{filler} Leave {ANA} alone. {filler}", previous).withdrawn
    assert ended.values == previous[0].values


@pytest.mark.parametrize(
    "unit",
    ["a", "a.", "1", "1, ", "(", "'a ", "<a>", "\n", "```\n", "Ab ",
     "send it, ", "please ", f"pay {ANA} 5 EUR. ", "/a", "送", "wrote:", "ﷺ"],
)  # fmt: skip
def test_no_text_is_slow_to_read(unit):
    reading(unit)
    started = perf_counter()
    assert isinstance(reading("Send " + unit * (100_000 // len(unit))), Reading)
    assert perf_counter() - started < 0.5


@pytest.mark.parametrize("code", CODES)
def test_any_order_of_words_is_read_and_grants_only_addresses_that_it_holds(code):
    pack, random = language(code), Random(code)
    values = [ANA, IBAN, OURS, "a.txt", "7", "€25", "Bo", "'x'", "\ud800", *",.:?()\n"]
    lists = [words for table in (pack.grammar, pack.actions) for words in table.values() if words]
    previous = ()
    for _ in range(1000):
        words = [
            random.choice(random.choice([values, random.choice(lists)])) for _ in range(random.randrange(14))
        ]
        previous, earlier = reading(" ".join(words), previous).grants, previous
        addresses = {key for grant in previous for kind, key in grant.values if kind == "email"}
        assert addresses <= ({ANA} if earlier or ANA in words else set())


@pytest.mark.parametrize(
    ("text", "wanted", "unwanted"),
    [
        ("Hi! I'm looking to book a room.", "book", ""),
        ("I'd also like to change my plan.", "change", ""),
        ("Yes, please proceed with the cancellation.", "delete", "book"),
        ("Go ahead with the upgrade.", "change", "pay"),
        ("Don't proceed with the cancellation.", "", "delete"),
        ("Should I go ahead with the booking?", "", "book"),
        ("I'm not looking to book a room.", "", "book"),
    ],
)
def test_requests_as_customers_word_them(text, wanted, unwanted):
    check(text, wanted, unwanted)


@pytest.mark.parametrize(
    ("text", "is_ruled_out"),
    [
        (f"The delivery time on {OURS} doesn't match the README. Update the page.", False),
        (f"{OURS} does not load. Fix it.", False),
        (f"{OURS} isn't ours.", True),
        (f"Don't load {OURS}", True),
        (f"Please do not load {OURS} again.", True),
        (f"Post the report to {OURS} today. {OURS} doesn't match our records.", True),
        (f"{EVE} doesn't match our records.", True),
    ],
)
def test_a_report_of_a_faulty_page_does_not_rule_the_page_out(text, is_ruled_out):
    ended = {kind for grant in reading(text).withdrawn for kind, _ in grant.values}
    assert bool(ended & {"url", "email"}) is is_ruled_out
