// Net files and tensor files.
#include <algorithm>

#include "core/io/net_file.h"
#include "core/io/safetensors.h"
#include "core/io/tensor_file.h"
#include "core/io/tensor_proto.h"
#include "proto/net.pb.h"
#include "tests/core/io/scratch.h"
#include "tests/support/status_matchers.h"
#include "tests/support/values.h"

namespace portafilter {
namespace {

using std::string_literals::operator""s;

#define NET_TEXT(line_end)                                                     \
  "# A comment's { and \"" line_end "op { type: 'Relu' input: 'é/€𝕏'" line_end \
  "  output: 'cuda_gpu_id' device_option { cuda_gpu_id: 2 } }" line_end

std::string Utf16(std::u16string_view text, bool big_endian) {
  std::string bytes(reinterpret_cast<const char*>(text.data()),
                    2 * text.size());
  for (size_t i = 0; big_endian && i < bytes.size(); i += 2) {
    std::swap(bytes[i], bytes[i + 1]);
  }
  return bytes;
}

TEST(NetFileTest, ReadsEveryEncodingAlike) {
  NetDef expected;
  OperatorDef& op = *expected.add_op();
  op.set_type("Relu");
  op.add_input("é/€𝕏");
  op.add_output("cuda_gpu_id");
  op.mutable_device_option()->set_device_id(2);
  for (const std::string& contents :
       {expected.SerializeAsString(), NET_TEXT("\n") ""s, NET_TEXT("\r\n") ""s,
        NET_TEXT("\r") ""s, "\ufeff" NET_TEXT("\n") ""s,
        Utf16(u"\ufeff" NET_TEXT("\r\n"), false),
        Utf16(u"\ufeff" NET_TEXT("\n"), true), Utf16(u"" NET_TEXT("\n"), false),
        Utf16(u"" NET_TEXT("\n"), true)}) {
    ASSERT_OK_AND_ASSIGN(const NetDef net, ParseNetFile(contents));
    EXPECT_EQ(net.DebugString(), expected.DebugString());
  }
}

TEST(NetFileTest, PointsToAnErrorInText) {
  EXPECT_ERROR(ParseNetFile("name: 'a'\r\nop { type: 7 }"),
               "line 2, column 12");
  EXPECT_ERROR(ParseNetFile("device_option { cuda_gpu_id: x }"), "column 30");
  EXPECT_ERROR(ParseNetFile("op { input: 'X' }"),
               "operator 1 of 1 has no type");
  const Scratch scratch;
  EXPECT_ERROR(ReadNetFile(scratch.Write("a.txt", "?")), "a.txt: line 1");
}

TEST(NetFileTest, SaysWhatElseAFileIs) {
  const std::pair<std::string, std::string> kCases[] = {
      {"", "empty"},
      {"\ufeff\r\n", "empty"},
      {"version https://git-lfs.github.com/spec/v1\nsize 1\n", "Git LFS"},
      {"\n<!DOCTYPE html>", "web page"},
      {"PK\x03\x04", "zip archive"},
      {"\x08\x07\x12\x02pt\x3a\x02\x12\x00\x42\x02\x10\x0d"s, "ONNX"},
      {"ir_version: 3", "ONNX"},
      {"name: 'a' layer { type: 'Convolution' }", "Caffe 1 prototxt"},
      {"input: 'data'\ninput_dim: 1\n", "Caffe 1 prototxt"},
      {"\x0a\x01n\xa2\x06\x00"s, "Caffe 1 model"},
      {Npy("<f4", "()", "1234"), "holds tensors"},
      {"\xff\xd8\xff\xe0\0\x10JFIF"s, "an image"},
      {"\x89PNG\r\n\x1a\n", "an image"},
      {"\x80\x02}q\0"s, "pickle"},
      {"#\n\x1b[0mop { type: 'Relu' }", "line 2 has the control character 27"},
      {"\x01\x02\x03", "not a Caffe2 net"},
      {"op { type: 'Relu'\n  arg { name: 'ke", "truncated"},
      {"op { type: 'Relu'\n", "truncated"},
      {"\xff\xfeo\0p"s, "truncated"},
      {"\xff\xfeo\0\x00\xd8"s, "truncated"},
      {"\xff\xfe\0\0o\0\0\0"s, "not UTF-16"},
      {"\xff\xfe\x00\xd8o\0"s, "not UTF-16"}};
  for (const auto& [contents, words] : kCases) {
    EXPECT_ERROR(ParseNetFile(contents), words) << contents;
  }
}

TEST(NetFileTest, NoticesABinaryNetCutWithinAnOperator) {
  const std::string whole = ParseNetFile(NET_TEXT("\n"))->SerializeAsString();
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_ERROR(ParseNetFile(whole.substr(0, size)), "truncated") << size;
  }
}

TEST(NetFileTest, LimitsNesting) {
  std::string text;
  for (int i = 0; i < 100000; ++i) text += "arg { n {\n";
  EXPECT_ERROR(ParseNetFile(text), "too deep");
}

// "name type shape values" for each tensor, or else the error.
std::string Describe(const std::string& contents) {
  const auto tensors = ParseTensorFile(contents);
  if (!tensors.ok()) return StrCat(tensors.status());
  std::vector<std::string> lines;
  for (const auto& [name, tensor] : *tensors) {
    lines.push_back(StrCat(name, " ", tensor.type(), " ",
                           ShapeToString(tensor.shape()), " ",
                           StrJoin(*tensor.ToValues(), " ")));
  }
  return StrJoin(lines, "; ");
}

TEST(NpyTest, ReadsEachVersionOrderAndEndianness) {
  for (const int version : {1, 2, 3}) {
    EXPECT_EQ(
        Describe(Npy("<f4", "(2,)", BytesOf({1.5F, -2.F}), false, version)),
        " float32 [2] 1.5 -2");
  }
  EXPECT_EQ(Describe(Npy("<f8", "()", BytesOf({0.25}))), " float64 [] 0.25");
  EXPECT_EQ(Describe(Npy("<i8", "(0L, 3L)", "", true)), " int64 [0, 3] ");
  EXPECT_EQ(Describe(Npy(">f2", "(1,)", "\x3c\x00"s)), " float16 [1] 1");
  EXPECT_EQ(Describe(Npy(">i2", "(2, 2)", "\0\1\0\2\0\3\1\0"s, true)),
            " int16 [2, 2] 1 3 2 256");
  EXPECT_EQ(
      Describe(Npy("|u1", "(2, 3, 2)",
                   BytesOf<uint8_t>({0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}),
                   true)),
      " uint8 [2, 3, 2] 0 1 2 3 4 5 6 7 8 9 10 11");
}

TEST(NpyTest, TakesAnyByteButZeroForTrue) {
  EXPECT_EQ(Describe(Npy("|b1", "(3,)", "\2\0\xff"s)), " bool [3] 1 0 1");
  EXPECT_EQ(Describe(Npy("|b1", "(2, 2)", "\2\xff\0\1"s, true)),
            " bool [2, 2] 1 0 1 1");
}

TEST(NpyTest, RefusesBadFilesBeforeAllocating) {
  const auto parse = [](auto... args) { return ParseTensorFile(Npy(args...)); };
  EXPECT_ERROR(parse("<f4", "(1000000000000,)", "1234"), "truncated");
  EXPECT_ERROR(parse("<f4", "(4294967296, 4294967296)", ""), "limit");
  EXPECT_ERROR(parse("<f4", "(-1,)", ""), "negative");
  EXPECT_ERROR(parse("<f4", "(x,)", ""), "lacks a shape");
  EXPECT_ERROR(parse("<f4", "(1,)", "12345"), "but there are 5");
  EXPECT_ERROR(parse("|O", "(1,)", ""), "dtype '|O' is not supported");
  EXPECT_ERROR(parse("<f4", "()", "1234", false, 4), "version is 4");
}

std::string Safetensors(const std::string& header, const std::string& data) {
  return BytesOf<uint64_t>({header.size()}) + header + data;
}

TEST(SafetensorsTest, WritesAlignedDataAndReadsItBack) {
  const Tensor narrow =
      *Tensor::FromValues(DataType::kBFloat16, {1}, Values{1});
  const Tensor wide = *Tensor::FromValues(DataType::kFloat64, {}, Values{2});
  const Scratch scratch;
  ASSERT_OK(WriteSafetensors(scratch.Path("t"),
                             {{"a/\"é\"", &narrow}, {"b", &wide}}));
  EXPECT_EQ(
      scratch.Read("t"),
      Safetensors(
          R"({"a/\"é\"":{"data_offsets":[8,10],"dtype":"BF16","shape":[1]},)"
          R"("b":{"data_offsets":[0,8],"dtype":"F64","shape":[]}}     )",
          BytesOf({2.0}) + "\x80\x3f"));
  EXPECT_EQ(Describe(scratch.Read("t")),
            "a/\"é\" bfloat16 [1] 1; b float64 [] 2");
  EXPECT_ERROR(WriteSafetensors(scratch.Path("u"), {{"\xff", &wide}}), "UTF-8");
  EXPECT_ERROR(WriteSafetensors(scratch.Path("u"), {{"__metadata__", &wide}}),
               "reserves");
  EXPECT_EQ(scratch.Names(), "t");
}

TEST(SafetensorsTest, RefusesInconsistentHeaders) {
  const auto entry = [](auto name, auto dtype, auto shape, auto offsets) {
    return StrCat('"', name, R"(":{"dtype":")", dtype, R"(","shape":)", shape,
                  R"(,"data_offsets":)", offsets, "}");
  };
  const auto file = [](const std::string& entries) {
    return Safetensors("{" + entries + "}", BytesOf({3.F}));
  };
  const std::string good = entry("a", "F32", "[1]", "[0,4]");
  EXPECT_EQ(Describe(file(R"("__metadata__":{"k":"v"},)" + good)),
            "a float32 [1] 3");
  const std::pair<std::string, std::string> kCases[] = {
      {good + "," + entry("b", "F32", "[1]", "[0,4]"), "overlap"},
      {entry("a", "F32", "[2]", "[0,8]"), "tensor 'a': the file is truncated"},
      {entry("a", "F32", "[99999999999]", "[0,4]"), "but there are 4"},
      {entry("a", "F32", "[1]", "[4,0]"), "expected a dtype"},
      {entry("a", "F32", "[-1]", "[0,4]"), "expected a dtype"},
      {entry("a", "F32", "[18446744073709551615]", "[0,4]"),
       "expected a dtype"},
      {entry("a", "F8_E5M2", "[4]", "[0,4]"), "F8_E5M2 is not supported"},
      {R"("a":7)", "expected a dtype"},
      {R"("a":)" + std::string(100000, '['), "not valid JSON"},
      {"", "4 bytes of data belong to no tensor"}};
  for (const auto& [entries, words] : kCases) {
    EXPECT_ERROR(ParseTensorFile(file(entries)), words);
  }
}

TEST(TensorFileTest, NoticesTruncationAnywhere) {
  for (const std::string& whole :
       {Npy("<f4", "(1,)", "1234"),
        Safetensors(R"({"a":{"dtype":"I8","shape":[1],"data_offsets":[0,1]}})",
                    "1")}) {
    ASSERT_OK(ParseTensorFile(whole));
    for (size_t size = 1; size < whole.size(); ++size) {
      EXPECT_ERROR(ParseTensorFile(whole.substr(0, size)), "truncated") << size;
    }
  }
  EXPECT_ERROR(ParseTensorFile(""), "empty");
  EXPECT_ERROR(ParseTensorFile("1,2,3\n"), "is not safetensors");
}

TEST(TensorProtoTest, CarriesEveryTypeAloneOrInAList) {
  for (int i = 0; i <= static_cast<int>(DataType::kBool); ++i) {
    const auto type = static_cast<DataType>(i);
    const Tensor tensor = *Tensor::FromValues(type, {1, 2}, Values{1, -2});
    TensorProtos list;
    ASSERT_OK_AND_ASSIGN(*list.add_protos(), TensorToProto(tensor));
    list.mutable_protos(0)->set_name("t");
    const std::string expected =
        StrCat("t ", type, " [1, 2] ", StrJoin(*tensor.ToValues(), " "));
    EXPECT_EQ(Describe(list.SerializeAsString()), expected);
    EXPECT_EQ(Describe(list.protos(0).SerializeAsString()), expected);
  }
}

TEST(TensorProtoTest, ReadsCaffe2sFieldsAndChecksThem) {
  TensorProto proto;
  proto.set_data_type(TensorProto::FLOAT16);
  proto.add_dims(1);
  proto.add_int32_data(0xc000);
  EXPECT_EQ(Describe(proto.SerializeAsString()), " float16 [1] -2");
  proto.add_dims(int64_t{1} << 40);
  EXPECT_ERROR(TensorFromProto(proto), "values, but there are 1");
  proto.set_dims(1, 1);
  proto.set_raw_data("\x00\x3c"s);
  EXPECT_EQ(Describe(proto.SerializeAsString()), " float16 [1, 1] 1");
  proto.set_data_type(TensorProto::STRING);
  EXPECT_ERROR(TensorFromProto(proto), "STRING is not supported");
}

}  // namespace
}  // namespace portafilter
