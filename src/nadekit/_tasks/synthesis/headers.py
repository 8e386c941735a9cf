"""What a column's name says of its values. The patterns match the result of `words_of`."""

import re

from nadekit._frames.cells import Name

_PEOPLE = (
    "customer|cust|client|cliente|kunde|klient|patient|employee|emp|contact|user|person|"
    "salesperson|passenger|guest|owner|student|member|driver|doctor|physician|nurse|surgeon|"
    "author|manager|supervisor|holder|cardholder|teacher|buyer|seller|sender|recipient|assignee|"
    "agent|rep|staff|parent|guardian|mother|father|spouse|child|applicant|candidate|tenant|donor|"
    "player|payer|payee|beneficiary|subscriber|visitor"
)
_NUMBER = r" ?(number|num|no|nr|id|[0-9])"

FIRST_NAME = re.compile(r"\b((first|given|middle|fore|vor|f|nick) ?name|name first|pr[eé]nom)s?\b")
LAST_NAME = re.compile(
    r"\b((last|family|maiden|sur|nach|l) ?name|name last|apellido|cognome|nazwisko)s?\b"
)
FULL_NAME = re.compile(rf"\b(full|billing|shipping|legal|{_PEOPLE})s? ?name$|^(姓名|氏名|фио)$")
PERSON = re.compile(rf"\b({_PEOPLE}|assigned to)$")
MAYBE_PERSON = re.compile(r"^(name|nom|nombre|nome|naam|имя|名前)$|\bby$")
PERSON_ID = re.compile(rf"\b({_PEOPLE}){_NUMBER}$")
NUMBERED = re.compile(r"\b(number|num|no|nr|ref|reference)$|^(order|invoice|transaction|record)id$")
PHONE = re.compile(
    rf"(phone|\b(tel|telefon[eo]?|mobile|cell|celular|fax|msisdn|whatsapp|contact))({_NUMBER})?$"
)
CARD = re.compile(rf"(card|\bcc|\bpan)({_NUMBER})?$")
ACCOUNT = re.compile(
    rf"\b(iban|ssn|social security|passport|mrn|nino|cpf|pesel|tax id|login|ip)({_NUMBER})?$"
    rf"|\b(account|acct|routing|licen[sc]e|national|nhs|insurance){_NUMBER}$"
    r"|^(bank )?(account|acct)$"
)
ADDRESS = re.compile(
    r"(address|\baddr|street|stra(ss|ß)e|adresse|direcci[oó]n|endere[cç]o|indirizzo|(ship|bill) to)"
    r"( ?(line|home|work))? ?[0-9]?$"
)
# These are no keys, even if every row has its own.
PLACE_OR_TIME = re.compile(r"\b(year|yr|age|day|week|month|quarter|period|zip|post ?code|postal)")


def words_of(name: Name) -> str:
    """firstName, FIRST_NAME and First-Name all give "first name"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))).lower()
