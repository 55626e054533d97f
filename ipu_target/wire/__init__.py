"""What our Cap'n Proto files share: the seal, conversion to dataclasses, and bulk access to long lists."""
